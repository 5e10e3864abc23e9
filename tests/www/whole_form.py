"""Filling in a page's form and sending it, with every field that a browser would send."""

import re

from tests.www.visiting import Html


class Form(Html):
    """A page, and the `fields` of its sheet."""

    def __init__(self, client, reply):
        self.client, self.fields, self.action = client, {}, None
        self._inside, self._textarea, self._select = False, None, None
        super().__init__(reply)

    @classmethod
    def at(cls, client, address):
        return cls(client, client.get(address))

    def handle_starttag(self, tag, attrs):
        super().handle_starttag(tag, attrs)
        given = self.tags[-1][1]
        if tag == "form":
            self._inside = given.get("id") == "sheet"
            self.action = given["action"] if self._inside else self.action
        elif not self._inside:
            return
        elif tag == "input" and (given["type"] != "checkbox" or "checked" in given):
            self.fields[given["name"]] = re.sub("[\r\n]", "", given.get("value", ""))
        elif tag == "textarea":
            self._textarea = given["name"]
        elif tag == "select":
            self._select = given["name"]
        elif (
            tag == "option"
            and self._select
            and ("selected" in given or self._select not in self.fields)
        ):
            self.fields[self._select] = given["value"]

    def handle_data(self, data):
        super().handle_data(data)
        if self._textarea:
            self.fields[self._textarea] = re.sub("\r\n?", "\n", data).removeprefix("\n")

    def handle_endtag(self, tag):
        self._textarea = None
        if tag == "select":
            self._select = None

    def post(self, fields=None, **more):
        data = {
            name: value.replace("\n", "\r\n") if isinstance(value, str) else value
            for name, value in (self.fields | (fields or {}) | more).items()
        }
        return self.client.post(self.action, data=data, follow_redirects=True)

    def send(self, fields=None, **more):
        return Form(self.client, self.post(fields, **more))
