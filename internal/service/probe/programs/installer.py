"""Stands in for pip on the probe's index, for a host with no installer: builds one source package and unpacks it."""

import html
import io
import os
import subprocess
import sys
import tarfile
import urllib.request
import zipfile

target, index = (sys.argv[sys.argv.index(option) + 1] for option in ("--target", "--index-url"))
with open(sys.argv[-1]) as requirements:
    project = requirements.read().strip()
page = urllib.request.urlopen(f"{index}{project}/").read().decode()
source = urllib.request.urlopen(html.unescape(page.split('href="')[1].split("#")[0])).read()
with tarfile.open(fileobj=io.BytesIO(source)) as archive:
    archive.extractall()
os.chdir(project + "-1.0")
subprocess.check_call([sys.executable, "-c", "import backend; backend.build_wheel('.')"])
with zipfile.ZipFile(project + "-1.0-py3-none-any.whl") as wheel:
    wheel.extractall(target)
