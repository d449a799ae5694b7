import sys


def loud(text: str) -> str:
    return text.upper() + "!"


def main() -> None:
    print(loud(sys.argv[1]))
