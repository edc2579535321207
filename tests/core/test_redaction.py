import pytest

from soda_state.system.redaction import Redactor

VARIABLES = {
    "SHOP_API_KEY": "dummy-walrus",
    "OTHER_TOKEN": "dummy-walrus-and-more",
    "PGPASSWORD": "first dummy line\nsecond dummy line",
    "DATABASE_URL": "postgres://ann:dummy-seal@localhost/shop",
    "GIT_AUTHOR_NAME": "Ann Example",
    "SSH_AUTH_SOCK": "/run/agent",
    "PWD": "/home/ann",
    "USE_TOKEN": "true",
}
KEY = "-----BEGIN {0} KEY-----{1}-----END {0} KEY-----\n"
CASES = [
    ("a dummy-walrus-and-more, dummy-walrus.", "a [redacted], [redacted]."),
    ("first dummy line\nsecond dummy line\n", "[redacted]\n[redacted]\n"),
    ("password=dummy-seal", "password=[redacted]"),
    ("redis://:dummy@localhost", "redis://:[redacted]@localhost"),
    (
        f"https://{'a1' * 20}@host https://{'a1' * 20}:x@host",
        " ".join(["https://[redacted]@host"] * 2),
    ),
    ("ssh://git@host/a", None),
    ("Authorization: Bearer dummydummy\n", "Authorization: Bearer [redacted]\n"),
    (f"key=ghp_{'x' * 36} AKIA{'X' * 16}", "key=[redacted] [redacted]"),
    (KEY.format("PRIVATE", "\nZHVtbXk=\nZHVtbXk=\n"), KEY.format("PRIVATE", "[redacted]")),
    ("Ann Example /run/agent /home/ann true task-runner-with-a-long-name http://a:80/b@c", None),
]


@pytest.mark.parametrize(("text", "expected"), CASES)
def test_secrets_are_masked_however_the_output_is_cut_up(text, expected):
    redactor, printed = Redactor(VARIABLES.items()), text.encode()
    for size in (1, 7, len(printed)):
        shown = rest = b""
        for start in range(0, len(printed), size):
            whole, rest = redactor.split(rest + printed[start : start + size])
            shown += redactor.redact(whole)
        assert (shown + redactor.redact(rest)).decode() == (expected or text)


def test_a_line_without_end_is_not_cut_inside_a_secret():
    redactor = Redactor(VARIABLES.items())
    whole, rest = redactor.split(b"dummy-walrus " * 5000)
    assert whole and b"walrus" not in redactor.redact(whole) + redactor.redact(rest)
