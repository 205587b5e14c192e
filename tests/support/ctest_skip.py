"""A pytest plugin: a run in which every test was skipped ends with the status that CTest reads as a skip."""

SKIPPED_STATUS = 77  # SKIP_RETURN_CODE in tests/CMakeLists.txt.


def pytest_sessionfinish(session, exitstatus):
    outcomes = session.config.pluginmanager.get_plugin("terminalreporter").stats
    if exitstatus in (0, 5) and outcomes.get("skipped") and not outcomes.get("passed"):
        session.exitstatus = SKIPPED_STATUS
