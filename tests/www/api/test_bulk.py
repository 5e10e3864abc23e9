"""Many changes in one request."""


def test_each_action_succeeds_or_fails_by_itself(api):
    def pool(name, slots=1, **more):
        return {"name": name, "slots": slots, **more}

    done = api.patch(
        "/pools",
        {
            "actions": [
                {"action": "create", "entities": [pool("a"), pool("b")]},
                {"action": "create", "entities": [pool("a"), pool("c")]},
                {"action": "create", "entities": [pool("b", 9)], "action_on_existence": "skip"},
                {
                    "action": "update",
                    "entities": [pool("a", 5, description="no"), pool("z")],
                    "update_mask": ["slots"],
                    "action_on_non_existence": "skip",
                },
                {"action": "delete", "entities": ["a", "z"]},
            ]
        },
    )
    assert [
        (part["success"], [e["status_code"] for e in part["errors"]]) for part in done.values()
    ] == [
        (["a", "b"], [409]),
        (["a"], []),
        ([], [404]),
    ]
    left = api.get("/pools", pool_name_prefix_pattern="a|b|c")["pools"]
    assert [(p["name"], p["slots"], p["description"]) for p in left] == [
        ("a", 5, None),
        ("b", 1, None),
    ]
    api.patch("/pools", {"actions": [{"action": "delete", "entities": ["a", pool("b")]}]})
    assert api.column("/pools", "name") == ["default_pool"]


def test_one_malformed_action_stops_them_all(api):
    good = {"action": "create", "entities": [{"key": "k", "value": "v"}]}
    refusal = api.patch(
        "/variables", {"actions": [good, {"action": "create", "entities": ["k"]}]}, 422
    )
    assert refusal["detail"][0]["loc"] == ["body", "actions", 1, "entities"]
    assert api.get("/variables")["total_entries"] == 0
