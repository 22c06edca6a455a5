from tests.deployment.conftest import deployment  # noqa: F401
