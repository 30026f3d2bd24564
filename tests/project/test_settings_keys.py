import pytest

from xpulse.model.errors import XpulseError
from xpulse.settings.loading import parse_settings


@pytest.mark.parametrize("part", ["a.", '"a\\"" . ', "'a,b'."])
@pytest.mark.parametrize("line", ["{}b = 1", "[{}b]", "[[ {}b ]]", "x = {{y = 1, {}b = 1}}"])
def test_a_key_of_very_many_parts_is_refused_before_it_is_parsed(line, part):
    with pytest.raises(XpulseError, match=r"more than 16 parts \(at line 2\)"):
        parse_settings("[server]\n" + line.format(part * 16), "xpulse.toml", {})


def test_dots_in_values_and_comments_are_no_key():
    name = "a." * 40
    text = f'# [{name}]\nserver.allowed_hosts = ["{name}", "{name}b",\n  "{name}c"]\n'
    assert len(parse_settings(text, "xpulse.toml", {}).server.allowed_hosts) == 3
