"""A form that stays open while other things happen, as in a browser's tab."""

import re

from tests.www.visiting import Html


class Tab:
    """Holds a sheet's hidden fields. `page` is what it shows now."""

    def __init__(self, visitor, address):
        self._visitor, self._address = visitor, address
        self._show(visitor.page(address))

    def _show(self, page):
        self.page, self.hidden = page, {}
        sheet = page.source.partition('id="sheet"')[2]
        for name, value in re.findall(r'type="hidden" name="([^"]+)" value="([^"]*)"', sheet):
            self.hidden.setdefault(name, []).append(value)

    def post(self, fields=None, through=None, **more):
        """Send it, and leave the tab as it was, as when the reply is lost."""
        data = self.hidden | (fields or {}) | more
        headers = {"X-Frame": "sheet"}
        return (through or self._visitor).post(self._address, data=data, headers=headers)

    def press(self, fields=None, **more):
        """The message if it was done, or else None with the form that came back in `page`."""
        reply = self.post(fields, **more)
        if reply.is_json:
            assert reply.status_code == 200, reply.json
            return reply.json.get("message", "gone on")
        self._show(Html(reply))
        return None
