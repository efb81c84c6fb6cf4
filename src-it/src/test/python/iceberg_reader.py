"""Prints the rows that PyIceberg finds in some tables of a REST catalog."""

import os
import sys

from pyiceberg.catalog.rest import RestCatalog

storage = {
    "s3.endpoint": os.environ["AWS_ENDPOINT_URL"],
    "s3.region": os.environ["AWS_REGION"],
    "s3.access-key-id": os.environ["AWS_ACCESS_KEY_ID"],
    "s3.secret-access-key": os.environ["AWS_SECRET_ACCESS_KEY"],
    "s3.resolve-region": "false",
}
catalog = RestCatalog("lake", uri=sys.argv[1], **storage)
for name in sys.argv[2:]:
    for row in catalog.load_table(f"shop.{name}").scan().to_arrow().sort_by("n").to_pylist():
        print(*row.values())
