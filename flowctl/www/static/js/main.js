// Every page works without scripts. These make it live, and spare it the reloads.

import { startBulk } from "./bulk.js";
import { startForms } from "./forms.js";
import { announce, startPolling } from "./frames.js";
import { startGraph } from "./graph.js";
import { startGrid } from "./grid.js";
import { startLogs } from "./log.js";
import { startNavigation } from "./navigation.js";
import { startPanel } from "./panel.js";
import { restoreScrolling, showCurrentTab } from "./places.js";

startNavigation();
startPanel();
startForms();
startBulk();
startLogs();
startGrid();
if (document.querySelector("[data-graph]")) startGraph();
announce(document.getElementById("main"), "frame:after");
restoreScrolling();
showCurrentTab();
startPolling();
