// Until the viewer chooses a time zone, it is the browser's.
document.querySelector("[name=zone]").value = Intl.DateTimeFormat().resolvedOptions().timeZone;
