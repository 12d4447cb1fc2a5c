"""Usage: check_prices.py BINARY PRICES

Plans resources on a sandbox whose price list is PRICES, Ireland's of February 2023, and compares each monthly cost with
one worked out from AWS's published unit prices.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HOURS = 730
SUBNETS = "subnets = ['subnet-0a1b2c3d']"
POSTGRES = "engine = 'postgres'  db_instance_class = 'db.m5.large'  allocated_storage = '100'"
AURORA = "engine = 'aurora-postgresql'"
VOLUME = "availability_zone = 'eu-west-1a'  size = 100"
LISTENERS = "listeners = [{ instance_port = '80'  load_balancer_port = '80'  protocol = 'HTTP' }]"

# A type, its attributes, and the dollars a month. None is for a resource that must not be priced.
CASES: dict[str, tuple[str, str, float | None]] = {
    "instance": ("ec2.Instance", "instance_type = 'm5.large'", 0.107 * HOURS),
    "dedicated": ("ec2.Instance", "instance_type = 'm5.large'  tenancy = 'dedicated'", 0.114 * HOURS),
    "invented": ("ec2.Instance", "instance_type = 'm99.large'", None),
    "gp3": ("ec2.Volume", f"{VOLUME}  volume_type = 'gp3'", 8.8),
    "iops": ("ec2.Volume", f"{VOLUME}  volume_type = 'gp3'  iops = 4000", 8.8 + 1000 * 0.0055),
    "throughput": ("ec2.Volume", f"{VOLUME}  volume_type = 'gp3'  throughput = 381", 8.8 + 45.056 / 4),
    "io2": ("ec2.Volume", f"{VOLUME}  volume_type = 'io2'  iops = 65000", 13.8 + 32000 * (0.072 + 0.0504) + 35.28),
    "nat": ("ec2.NatGateway", "subnet_id = 'subnet-0a1b2c3d'", 0.048 * HOURS),
    "application": ("elasticloadbalancingv2.LoadBalancer", SUBNETS, 0.0252 * HOURS),
    "gateway": ("elasticloadbalancingv2.LoadBalancer", f"{SUBNETS}  type = 'gateway'", 0.014 * HOURS),
    "classic": ("elasticloadbalancing.LoadBalancer", LISTENERS, 0.028 * HOURS),
    "postgres": ("rds.DbInstance", f"{POSTGRES}  multi_az = true", 0.394 * HOURS + 25.3),
    "storage": ("rds.DbInstance", POSTGRES, 0.197 * HOURS + 12.7),
    "io1": ("rds.DbInstance", f"{POSTGRES}  iops = 1000", 0.197 * HOURS + 13.8 + 110),
    "mirrored": (
        "rds.DbInstance",
        "engine = 'sqlserver-se'  db_instance_class = 'db.m5.large'  allocated_storage = '100'  multi_az = true",
        1.992 * HOURS + 25.3,
    ),
    "aurora": ("rds.DbInstance", f"{AURORA}  db_instance_class = 'db.r6g.large'", 0.286 * HOURS),
    "serverless": (
        "rds.DbInstance",
        f"{AURORA}  db_instance_class = 'db.serverless'  db_cluster_identifier = cluster.db_cluster_identifier",
        2 * 0.14 * HOURS,
    ),
    "redis": (
        "elasticache.ReplicationGroup",
        "replication_group_description = 'a'  cache_node_type = 'cache.m6g.large'  num_cache_clusters = 2",
        2 * 0.164 * HOURS,
    ),
    "memcached": (
        "elasticache.CacheCluster",
        "engine = 'memcached'  cache_node_type = 'cache.r5.xlarge'  num_cache_nodes = 1",
        0.48 * HOURS,
    ),
    "alarm": ("cloudwatch.Alarm", "metric_name = 'Errors'  period = 60", 0.10),
}

HEAD = f"""provider awscc {{ region = aws.Region.eu_west_1 }}
let cluster = awscc.rds.DbCluster {{
  {AURORA}
  serverless_v2_scaling_configuration = {{ min_capacity = 2  max_capacity = 8 }}
}}
"""


def main(binary: str, prices: str) -> int:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for part in ("stack", "cloud"):
            (folder / part).mkdir()
        shutil.copy(prices, folder / "cloud/prices.jsonl")
        lines = [f"let {name} = awscc.{kind} {{ {body} }}\n" for name, (kind, body, _) in CASES.items()]
        (folder / "stack/main.crn").write_text(HEAD + "".join(lines))
        command = [os.path.abspath(binary), "plan", "-r", "stack", "--json", "--sandbox", "cloud"]
        ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if ran.returncode != 0:
        print(ran.stdout, ran.stderr)
        return 1
    cost = json.loads(ran.stdout)["stacks"][0]["cost"]
    found = {one["name"]: one["monthly_after"] for one in cost["resources"]}
    found |= {one["name"]: one["reason"] for one in cost["unpriced"]}
    wrong = 0
    for name, (_, _, dollars) in CASES.items():
        expected = "AWS lists no price for its instance type in eu-west-1" if dollars is None else round(dollars, 6)
        if found.get(name) != expected:
            print(f"{name}: {found.get(name)}, and not {expected}")
            wrong += 1
    print(f"prices: {len(CASES) - wrong} of {len(CASES)} are right")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
