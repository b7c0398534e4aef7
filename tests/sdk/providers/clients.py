"""One request to a provider on loopback with each real client, with its own retries turned off."""

import urllib.request

import anthropic
import botocore.config
import botocore.session
import httpx
import openai
import requests

SAID = [{"role": "user", "content": "Hello"}]


def chat(url):
    with openai.OpenAI(base_url=url, api_key="none", max_retries=0) as client:
        return client.chat.completions.create(model="any", messages=SAID)


def responses(url):
    with openai.OpenAI(base_url=url, api_key="none", max_retries=0) as client:
        return client.responses.create(model="any", input="Hello")


def messages(url):
    with anthropic.Anthropic(base_url=url, api_key="none", max_retries=0) as client:
        return client.messages.create(model="any", max_tokens=50, messages=SAID)


def converse(url, attempts=1):
    # With keys, a region and a defaults mode given, botocore looks nowhere else for them.
    client = botocore.session.Session().create_client(
        "bedrock-runtime",
        region_name="us-east-1",
        endpoint_url=url,
        aws_access_key_id="none",
        aws_secret_access_key="none",
        config=botocore.config.Config(
            retries={"total_max_attempts": attempts}, defaults_mode="legacy"
        ),
    )
    return client.converse(modelId="any", messages=[{"role": "user", "content": [{"text": "Hi"}]}])


def with_httpx(url):
    return httpx.post(url).raise_for_status().json()


def with_requests(url):
    (response := requests.post(url, timeout=60)).raise_for_status()
    return response.json()


def with_urllib(url):
    with urllib.request.urlopen(url, b"{}") as response:
        return response.read()
