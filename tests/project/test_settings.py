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


@pytest.mark.parametrize("part", ["a.", '"a\\"" . ', "'a,b'."])
@pytest.mark.parametrize("line", ["{}b = 1", "[{}b]", "[[ {}b ]]", "x = {{y = 1, {}b = 1}}"])
def test_a_key_of_very_many_parts_is_refused_before_it_is_parsed(line, part):
    with pytest.raises(XpulseError, match=r"toml:2: this key has more than 16 parts"):
        parse_settings("[server]\n" + line.format(part * 16), "xpulse.toml", {})


def test_dots_in_values_and_comments_are_no_key():
    name = "a." * 40
    text = f'# [{name}]\nserver.allowed_hosts = ["{name}", "{name}b",\n  "{name}c"]\n'
    assert len(parse_settings(text, "xpulse.toml", {}).server.allowed_hosts) == 3
