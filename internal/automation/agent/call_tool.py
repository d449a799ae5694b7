# Glovebox appends this to a tool's code, to call it with the model's arguments.
def _call_tool(params: "dict[str, object]", own_main: object = globals().get("main")) -> object:
    import json

    globals()["main"] = own_main
    name = str(params["name"])
    function = globals().get(name)
    if not callable(function):
        raise TypeError(f"the tool's code must define a function named {name}")
    value = function(**json.loads(str(params["arguments"])))
    if hasattr(value, "__await__"):
        import asyncio

        value = asyncio.run(value)
    return json.loads(json.dumps(value, default=str))


main = _call_tool
