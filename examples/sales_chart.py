"""Charts orders.csv by region. Needs pandas and matplotlib."""

import matplotlib.pyplot as plt
import pandas as pd

by_region = pd.read_csv("orders.csv").groupby("region")["total"].sum()
print(by_region.to_string())
by_region.plot.bar(title="Sales by region", rot=0)
plt.show()
