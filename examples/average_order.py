"""Prints the average order value in orders.csv, using only the standard library."""

import csv
from decimal import Decimal

with open("orders.csv", newline="", encoding="utf-8-sig") as file:
    totals = [Decimal(row["total"]) for row in csv.DictReader(file)]

print(f"Average order value: {sum(totals) / len(totals):.2f} across {len(totals)} orders")
