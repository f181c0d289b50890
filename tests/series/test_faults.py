import numpy as np
import pytest


@pytest.mark.parametrize("fault", [-999.0, -9999.0, 1e9])
def test_a_faulty_last_reading_is_a_gap(result, hourly, fault):
    faulty, gapped = hourly.copy(), hourly.copy()
    faulty.iloc[-1], gapped.iloc[-1] = fault, np.nan
    with pytest.warns(UserWarning, match="read as missing"):
        forecast = result.model.predict(faulty, level=90)
    np.testing.assert_allclose(forecast, result.model.predict(gapped, level=90), rtol=1e-5)


def test_a_new_level_is_followed_once_it_has_two_values(result, hourly):
    shifted = hourly + 1e4 * (hourly.index >= hourly.index[-2])
    assert result.model.predict(shifted).iloc[0] > 1000
