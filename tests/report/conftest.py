import pytest
from browser import SCREENS, Page, start_browser


@pytest.fixture(scope="session")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="session")
def driver(downloads):
    with start_browser(downloads) as started:
        yield started


@pytest.fixture
def device():
    return "mouse"


@pytest.fixture
def page(driver, downloads, device, tmp_path):
    assert device in SCREENS
    page = Page(driver, tmp_path / "page.html", downloads, device)
    yield page
    assert page.errors() == []
    driver.execute_script("localStorage.clear()")
