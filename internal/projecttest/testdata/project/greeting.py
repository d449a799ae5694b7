import shout


def greet(name: str) -> str:
    return shout.loud("goodbye " + name)
