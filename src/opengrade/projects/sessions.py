"""The dashboard's sessions, each of which lasts only while the token that began it does."""

import secrets
import time

from opengrade.core.encoding import digest
from opengrade.core.errors import AccessError, ScopeError
from opengrade.core.identity import Record
from opengrade.core.records import Records
from opengrade.core.workspace import Runtime
from opengrade.projects.tokens import OPERATOR, TOKENS, Caller, authenticate, holder, token_id_of

SESSION_SECONDS = 12 * 3600


class Session(Record):
    project_id: str | None
    # The project token's id or, for the operator, a hash of the admin token with the cookie.
    proof: str


def begin_session(runtime: Runtime, token: str) -> str:
    """Return the cookie's value."""
    caller = authenticate(runtime, token)
    if not caller.may("read"):
        raise ScopeError("the token lacks the scope 'read'")
    secret = secrets.token_hex(32)
    proof = (caller.project_id and token_id_of(token)) or digest([secret, token])
    expires_at = int(time.time()) + SESSION_SECONDS
    session = Session(project_id=caller.project_id, proof=proof)
    _sessions(runtime).add(digest(secret), session, expires_at=expires_at)
    return secret


def resume_session(runtime: Runtime, secret: str) -> Caller:
    session = _sessions(runtime).find(digest(secret))
    if session and session.project_id:
        stored = TOKENS.of(runtime.project(session.project_id)).find(session.proof)
        if caller := holder(runtime, stored):
            return caller
    elif session:
        admin = runtime.admin_token() if runtime.admin_token else None
        if admin and secrets.compare_digest(session.proof, digest([secret, admin])):
            return OPERATOR
    raise AccessError("sign in first")


def end_session(runtime: Runtime, secret: str) -> None:
    _sessions(runtime).delete(digest(secret))


def _sessions(runtime: Runtime) -> Records[Session]:
    return Records(runtime.table, "sessions", Session, "session")
