import pytest

from cachemeter import Known, NotApplicable, Unknown

CLAIMS = [Known(0.5, "1 of 1 calls"), Unknown("no usage"), NotApplicable("no cache")]


@pytest.mark.parametrize("claim", CLAIMS)
@pytest.mark.parametrize("spec", [".1%", ".2f", ",", ".3", "08", ">9.2f", "d"])
def test_formatting_as_a_number_says_how_to_get_the_value(claim, spec):
    with pytest.raises(TypeError) as refused:
        format(claim, spec)
    assert f"{{claim.value:{spec}}}" in str(refused.value) and ".is_known" in str(refused.value)


@pytest.mark.parametrize("convert", [float, int, round, lambda claim: round(claim, 2)])
def test_so_does_converting(convert):
    with pytest.raises(TypeError, match=r"\.value"):
        convert(Known(0.5))


@pytest.mark.parametrize("claim", CLAIMS)
def test_formatting_as_text(claim):
    assert (f"{claim}", f"{claim:>40}") == (claim.describe(), claim.describe().rjust(40))
