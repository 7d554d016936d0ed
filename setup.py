"""Give setuptools the metadata in settings.ini."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup

settings = ConfigParser()
settings.read_string(Path(__file__).with_name("settings.ini").read_text(encoding="utf-8"))
package = settings["package"]

setup(
    version=package["version"],
    description=package["description"],
    keywords=package["keywords"].split(),
    license_expression=package["license"],
    python_requires=f">={package['min_python']}",
    install_requires=package["requirements"].split(),
    extras_require={name: needs.split() for name, needs in settings["extras"].items()},
    packages=find_packages(include=["stablecp", "stablecp.*"]),
    package_data={"stablecp": ["py.typed"]},
    entry_points={"nbdev": ["stablecp = stablecp._modidx:d"]},
)
