import pytest

from xpulse.formats.settings_file import load_settings
from xpulse.model.errors import XpulseError
from xpulse.settings.loading import parse_settings


def test_a_variable_wins_over_the_file():
    text = '[server]\nport = 1\nhost = "::1"\n[sources.rated_power_w]\n910B3 = 400'
    variables = {"XPULSE_SERVER_PORT": "2", "XPULSE_SERVER_ALLOWED_HOSTS": "a, b", "XPULSE_SERVER_REQUIRE_LOGIN": "on"}
    settings = parse_settings(text, "x.toml", variables)
    server = settings.server
    assert (server.port, server.host, server.allowed_hosts, server.require_login) == (2, "::1", ("a", "b"), True)
    assert settings.sources.rated_power_w == {"910B3": 400}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[server]\n\nprot = 1", ["x.toml:3", "port"]),
        ("[agent]\ninterval_s = 0", ["x.toml:2", "agent.interval_s"]),
        ('[server]\npublic_url = "ops.example"', ["x.toml:2", "server.public_url"]),
        ("[sever]", ["x.toml:1", "server"]),
        ("[server]\nport = ", ["x.toml"]),
    ],
)
def test_a_mistake_is_named_with_its_line(text, words):
    with pytest.raises(XpulseError) as refusal:
        parse_settings(text, "x.toml", {})
    assert [word for word in words if word not in str(refusal.value)] == []


def test_a_file_from_notepad_is_read(tmp_path):
    (tmp_path / "x.toml").write_bytes('[agent]\r\nnode = "机柜一"\r\n'.encode("utf-16"))
    assert load_settings(tmp_path / "x.toml").agent.node == "机柜一"


def test_an_endless_key_is_refused_before_it_is_parsed():
    with pytest.raises(XpulseError, match=r"xpulse\.toml:2: this line has over 10,000"):
        parse_settings("[server]\n" + "a." * 400_000 + "b = 1", "xpulse.toml", {})
