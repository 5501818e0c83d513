"""Find the towns nearest to a place, and the most isolated ones, by distance on the globe.

Run ``python examples/nearest_towns.py --at 48.86 2.35``. It knows a few towns by itself. For more,
pass a CSV file whose columns are a name, a latitude and a longitude, in degrees.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

from sklearn_gpu import NearestNeighbors

EARTH_RADIUS_KM = 6371.0
TOWNS = {
    "Anadyr": (64.73, 177.51),
    "Apia": (-13.83, -171.76),
    "Auckland": (-36.85, 174.76),
    "Brussels": (50.85, 4.35),
    "Buenos Aires": (-34.60, -58.38),
    "Cairo": (30.04, 31.24),
    "Cape Town": (-33.92, 18.42),
    "Delhi": (28.61, 77.21),
    "Honolulu": (21.31, -157.86),
    "London": (51.51, -0.13),
    "Longyearbyen": (78.22, 15.65),
    "Mexico City": (19.43, -99.13),
    "Nairobi": (-1.29, 36.82),
    "New York": (40.71, -74.01),
    "Nome": (64.50, -165.41),
    "Nuku'alofa": (-21.14, -175.20),
    "Paris": (48.86, 2.35),
    "Qaanaaq": (77.47, -69.23),
    "Singapore": (1.35, 103.82),
    "Suva": (-18.14, 178.44),
    "Tokyo": (35.68, 139.69),
    "Ushuaia": (-54.80, -68.30),
}


def place_at(latitude: float, longitude: float) -> tuple[float, float]:
    """Swapped columns would otherwise give wrong distances, silently."""
    if not (abs(latitude) <= 90 and abs(longitude) <= 360):
        raise ValueError(f"{latitude:g}, {longitude:g} isn't a latitude and a longitude")
    return latitude, longitude


def read_towns(path: Path) -> tuple[list[str], np.ndarray]:
    """Return names and degrees. A first line without numbers is taken for a header."""
    names, degrees = [], []
    with path.open(encoding="utf-8-sig", newline="") as file:
        for number, fields in enumerate(filter(None, csv.reader(file)), 1):
            try:
                name, latitude, longitude = fields
                numbers = float(latitude), float(longitude)
            except ValueError:
                if number > 1:
                    raise ValueError(f"row {number} isn't a name and two numbers") from None
            else:
                degrees.append(place_at(*numbers))
                names.append(name)
    if len(names) < 2:
        raise ValueError("it has fewer than two towns")
    return names, np.array(degrees)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--at", nargs=2, type=float, default=[-17, 180], metavar=("LAT", "LON"))
    parser.add_argument("-k", type=int, default=3, help="towns in each list")
    args = parser.parse_args(arguments)
    if args.k < 1:
        parser.error("-k must be at least 1")
    try:
        place_at(*args.at)
    except ValueError as error:
        parser.error(f"--at {error}")
    try:
        names, degrees = read_towns(args.file) if args.file else ([*TOWNS], [*TOWNS.values()])
    except (OSError, ValueError) as error:
        parser.error(f"can't read {args.file}: {error}")

    model = NearestNeighbors(metric="haversine").fit(np.radians(degrees))
    angles, towns = model.kneighbors(np.radians([args.at]), min(args.k, len(names)))
    print(f"Nearest to {args.at[0]:g}, {args.at[1]:g}:")
    for angle, town in zip(angles[0], towns[0], strict=True):
        print(f"{angle * EARTH_RADIUS_KM:8,.0f} km  {names[town]}")

    angles, towns = model.kneighbors(n_neighbors=1)  # No town is its own neighbour.
    print("Farthest from any other:")
    for town in np.argsort(-angles[:, 0], kind="stable")[: args.k]:
        distance, nearest = angles[town, 0] * EARTH_RADIUS_KM, names[towns[town, 0]]
        print(f"{distance:8,.0f} km  {names[town]}, from {nearest}")


if __name__ == "__main__":
    main()
