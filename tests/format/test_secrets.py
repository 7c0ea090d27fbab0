"""Every secret goes, and nothing else does. All the secrets here are made up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aiotb.format import hparams, secrets
from aiotb.format.secrets import masked

HEX = "0123456789abcdef" * 2 + "01234567"  # a wandb key, or a git hash


@pytest.fixture(autouse=True)
def nothing_remembered():
    secrets._known.clear()


@pytest.mark.parametrize(
    "name",
    """password db/password PGPASSWORD db_pwd smtp_pass api_key apiKey APIKey OPENAI_API_KEY apikey
    api_keys hub_token push_to_hub_token hf_use_auth_token token model/token wandb_key
    logger.wandb.key logger/wandb/key aws_secret_access_key client_secret swanlab_lark_secret
    swanlab_webhook_url headers/Authorization x-api-key credentials private_key pwd github_pat
    HF_TOKEN_WRITE api_key_openai api_key/value storage_options/key""".split(),  # noqa: SIM905
)
def test_any_text_is_a_secret_under_these_names(name):
    assert masked({name: "abc"}) == {name: "***"}
    assert masked({name: ["abc"]}) == {name: ["***"]}
    for unset in (None, True, False, "", "???", "${oc.env:KEY}", "<HUB_TOKEN>"):
        assert masked({name: unset}) == {name: unset}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("use_wandb", HEX),
        ("judge_key", HEX),
        ("key", "123e4567-e89b-12d3-a456-426614174000"),
        ("sandbox_token", "made-up-one"),
        ("password", 123456),
        ("api_key_judge", HEX),
    ],
)
def test_under_a_doubtful_name_the_value_decides(name, value):
    assert masked({name: value}) == {name: "***"}


def test_what_is_no_secret_stays():
    config = {
        "eos_token": "</s>",
        "pad_token": "end_of_text_1",
        "image_token": "<|image_pad|>",
        "stop_token": "eos",
        "initializer_token": "painting",
        "token": "[CLS]",
        "max_tokens": 9,
        "max_new_tokens": "1024",
        "tokenizer": "org/gpt2-large-v12345678",
        "sort_key": "loss",
        "prompt_key": "prompt",
        "best_metric_key": "eval/pass_at_16",
        "key": "observations",
        "cache_key": HEX,
        "commit": HEX,
        "monitor_key": "val/MulticlassF1Score",
        "lang_token": "eng_Latn",
        "bot_token": "<|begin_of_text|>",
        "pooling": {"token": "cls"},
        "hub": {"keys": ["loss"]},
        "credentials": "/home/me/gcp.json",
        "image": "docker://registry:tag@sha256:abc",
        "source": "git+ssh://git@host:org/a.git@main",
        "game": "Guess the password: you have 3 tries",
        "revision": HEX,
        "use_auth_token": True,
        "use_wandb": "online",
        "monkey": "abc",
        "author": "me",
        "PWD": "/home/me",
        "forward_pass": "fused",
        "secret": 42,
        "api_key_file": "/etc/key",
        "wandb": {"project": "p", "id": HEX, "sort_key": "loss"},
        "loss_agg_mode": "token-mean",
        "name": "sk-learn-baseline-of-the-second-sweep",
        "data": ["hf://datasets/org/name@main", "abfs://container@account.dfs.core.windows.net/a"],
        "urls": ("ssh://git@host/a.git", "http://localhost:8000/v1/a@b", "http://[::1]:80/a@b"),
        "prompt": "Answer with one token: yes or no. The key: think. He is the bearer of news.",
    }
    assert masked(config) == config


def test_a_variable_that_is_listed_by_name_and_value():
    listed = [{"name": "HF_TOKEN", "value": "abc"}, {"name": "SEED", "value": "abc"}]
    assert masked(listed) == [{"name": "HF_TOKEN", "value": "***"}, listed[1]]


def test_a_name_reaches_into_what_it_holds():
    config = {"wandb": {"key": "abc"}, "secrets": {"judge": "abc", "retries": 3}}
    assert masked(config) == {"wandb": {"key": "***"}, "secrets": {"judge": "***", "retries": 3}}


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("401 for https://me:a/b@c@host/data", "401 for https://***@host/data"),
        ("redis://:abc@one,redis://:abc@two", "redis://***@one,redis://***@two"),
        (f"https://{HEX}@host/a.git", "https://***@host/a.git"),
        (
            "s3/a?X-Amz-Expires=9&X-Amz-Signature=abc&b",
            "s3/a?X-Amz-Expires=9&X-Amz-Signature=***&b",
        ),
        ("https://hooks.slack.com/services/T0/B0/abc", "https://hooks.slack.com/services/***"),
        (f"bad sk-proj-{'a-' * 20}, ghp_{'b' * 36}.", "bad ***, ***."),
        (f"eyJ{'a' * 9}.eyJ{'b' * 9}.{'c' * 9} expired", "*** expired"),
        ("curl -H 'Authorization: Basic abc=' x", "curl -H 'Authorization: ***' x"),
        ("sent Bearer made-up", "sent Bearer ***"),
        (
            "Args(lr=1, api_key='a b', eos_token='</s>')",
            "Args(lr=1, api_key=***, eos_token='</s>')",
        ),
        ('os.environ["HF_TOKEN"] = "abc"', 'os.environ["HF_TOKEN"] = ***'),
        (r'"{\"password\": \"a b\"}"', r'"{\"password\": ***}"'),
        ("wandb:\n  api_key: abc\n  project: p", "wandb:\n  api_key: ***\n  project: p"),
        ("Command ['login', '--token', 'abc'] failed", "Command ['login', '--token', ***] failed"),
        (f"wandb login {HEX}; a --password abc", "wandb login ***; a --password ***"),
        ("-----BEGIN PRIVATE KEY-----\nab+/\n-----END", "-----BEGIN PRIVATE KEY-----***-----END"),
        ("https://me@example.org:abc@host/a", "https://***@host/a"),
        pytest.param(f"https://aws:{'a' * 2000}@host", "https://***@host", id="long in a URL"),
        pytest.param(f"password={'a' * 5000} b", "password=*** b", id="long and bare"),
        pytest.param(f"password='{'a ' * 5000}' b", "password=*** b", id="long and quoted"),
        ("password=a&b;c user=me;Pwd=d;port=1", "password=*** user=me;Pwd=***;port=1"),
        ("api_key=b'abc', api_keys=['a', 'b']", "api_key=***, api_keys=***"),
        ("curl -s -u me:abc https://host", "curl -s -u me:*** https://host"),
        ("https://api.telegram.org/bot1:a-b/send", "https://api.telegram.org/bot***/send"),
        ("Incorrect API key provided: abc123", "Incorrect API key provided: ***"),
        (f"  wandb_key ........ {HEX}", "  wandb_key ........ ***"),
        ("│ api_key   │ abc │", "│ api_key   │ *** │"),
        (f"\x1b[31mhf_{'a' * 34} 'b\\nhf_{'a' * 34}'", "\x1b[31m*** 'b\\n***'"),
        ("s/token: 0.00123456 time/token=12.5ms token=17 Invalid API key: try again", None),
        ("KeyError: 'password'", None),
        ("login(token=args.token, api_key=os.environ['KEY'], password=None)", None),
        ("def login(password: str): sorted(rows, key=len)", None),
        ("Unexpected token: '}'. The Bearer token is missing, and the password is wrong", None),
        (f"step 5 | tokens: 4096 | loss_per_token=0.12345678 | pass: 0.5 | commit={HEX}", None),
    ],
)
def test_secrets_within_a_text(text, kept):
    assert masked(text) == (kept or text)
    assert masked(masked(text)) == masked(text)


@pytest.mark.parametrize(
    ("command", "kept"),
    [
        ("--hf-token abc --lr 0.1", "--hf-token *** --lr 0.1"),
        ("train.py --token abc", "train.py --token ***"),
        ("--password=a,b wandb.api_key=abc", "--password=*** wandb.api_key=***"),
        ("--db postgres://me:abc@db/runs", "--db postgres://***@db/runs"),
        ("https://x/y?a=1&token=abc&b=2", "https://x/y?a=1&token=***&b=2"),
        ('{"authToken":"abc","lr":1}', '{"authToken":***,"lr":1}'),
        ("hf_" + "a" * 34, "***"),
        (f"--use_wandb {HEX} wandb.key abc", "--use_wandb *** wandb.key ***"),
        ("--max-tokens 512 --tokenizer gpt2 max_tokens=3", None),
        ("--input_key prompt data.prompt_key=text --use_auth_token --eos_token </s>", None),
    ],
)
def test_secrets_in_a_command(command, kept):
    assert masked(command.split()) == (kept or command).split()


def test_a_secret_that_the_process_holds_is_known_under_no_name():
    secrets.remember({"wandb": {"key": HEX}, "password": "postgres"})
    assert masked(f"postgres refused {HEX}") == "postgres refused ***"


@pytest.mark.parametrize(
    "piece", ["a", "://a:", "key=", "token:'", "-key ", "eyJ", "a.", " ", "@", 'key=\\"', "://a:b@"]
)
def test_a_long_text_of_near_misses_is_got_through(piece):
    assert masked({"key": piece * 10_000, "a": [piece * 10_000]})


@given(st.text())
def test_any_text_can_be_masked(text):
    assert isinstance(masked(text, text), str)


def test_a_masked_value_equals_any_value():
    before = {"lr": 1, "hub_token": None, "db": {"user": "me"}, "uri": "pg://me:one@a", "x": [1]}
    now = {"lr": 2, "hub_token": "***", "db": "***", "uri": "pg://***@a", "x": ["***"]}
    assert hparams.changes(before, now) == {"lr": ("1", "2")}
    assert hparams.changes({"uri": "pg://me:one@a"}, {"uri": "pg://me:one@b", "n": None}) == {
        "uri": ("'pg://***@a'", "'pg://***@b'"),
        "n": ("not set", "None"),
    }
