"""Your handlers. `hookgate dev` reloads them when a file changes."""

from handlers import deploys, payments
from hookgate import Router

router = Router()
router.include(deploys.router, payments.router)
