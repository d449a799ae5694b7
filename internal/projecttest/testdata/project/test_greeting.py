import unittest

from greeting import greet


class Greeting(unittest.TestCase):
    def test_says_hello(self) -> None:
        self.assertEqual(greet("world"), "HELLO WORLD!")
