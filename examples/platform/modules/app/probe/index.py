"""Tells a topic when the shop does not answer."""

import json
import os
import urllib.request

import boto3

SETTINGS = json.loads(os.environ["SETTINGS"])


def handle(event, context):
    try:
        urllib.request.urlopen(SETTINGS["url"], timeout=10).close()
    except OSError as error:
        boto3.client("sns").publish(TopicArn=SETTINGS["topic"], Message=f"{SETTINGS['url']}: {error}")
