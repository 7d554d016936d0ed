"""Give setuptools the metadata in settings.ini."""

import re
from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup

settings = ConfigParser()
settings.read_string(Path(__file__).with_name("settings.ini").read_text(encoding="utf-8"))
package = settings["package"]

# The README's links and picture are files of the repository, which PyPI does not serve.
readme = Path(__file__).with_name("README.md").read_text(encoding="utf-8")
readme = re.sub(r"(?m)^!\[.*\n|^<!--.*\n", "", readme)
readme = re.sub(r"\[([^][]+)\]\((?!https?:)[^)]+\)", r"\1", readme)

setup(
    version=package["version"],
    description=package["description"],
    long_description=readme,
    long_description_content_type="text/markdown",
    keywords=package["keywords"].split(),
    license_expression=package["license"],
    python_requires=f">={package['min_python']}",
    install_requires=package["requirements"].split(),
    extras_require={name: needs.split() for name, needs in settings["extras"].items()},
    packages=find_packages(include=["stablecp", "stablecp.*"]),
    package_data={"stablecp": ["py.typed"]},
    entry_points={"nbdev": ["stablecp = stablecp._modidx:d"]},
)
