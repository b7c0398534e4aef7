"""Django's settings. Operators change them only through the variables in `console.environment`."""

from pathlib import Path
from urllib.parse import urlsplit

from csp.constants import NONE, SELF
from django.utils.functional import lazy
from psycopg.conninfo import make_conninfo

from console import environment, logs
from console.http.api.settings import REST_FRAMEWORK, SPECTACULAR_SETTINGS  # noqa: F401
from console.install.embedded.database import EmbeddedDatabase

_env = environment.read()

HOME = _env.home
EMBEDDED = _env.database is None
BROKER_URL = _env.broker_url
PUBLIC_URL = _env.url
HEARTBEAT_SECONDS = _env.heartbeat_seconds or min(5, _env.lease_seconds / 3)
LEASE_SECONDS = _env.lease_seconds
RATE_LIMIT = _env.rate_limit
MAIL_SERVER = _env.smtp_url
WEBHOOK_NETWORKS = _env.webhook_networks
CHECKPOINT_FOLDER = _env.checkpoint_folder
CHECKPOINT_URL = _env.checkpoint_url
CHECKPOINT_SECRET = _env.checkpoint_secret
VERIFY_HOURS = _env.verify_hours

# The database

_libpq = {
    "application_name": "counterfoil",
    "connect_timeout": "5",
    # A connection that has gone silent is given up in about 15 s, well inside a lease.
    "keepalives_idle": "5",
    "keepalives_interval": "3",
    "keepalives_count": "3",
    "tcp_user_timeout": "15000",
    **(EmbeddedDatabase(HOME).parameters if _env.database is None else _env.database),
}
DATABASE_CONNINFO = make_conninfo(**_libpq)
DATABASES = {
    "default": {
        "ENGINE": "ledger.store.backend",
        "NAME": _libpq.get("dbname", ""),
        "CONN_MAX_AGE": None,
        "CONN_HEALTH_CHECKS": True,
        # Django's default threshold, None, would turn off the writer's prepared statements.
        "OPTIONS": {**_libpq, "prepare_threshold": 5},
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
CACHES = {
    "default": {
        "BACKEND": "console.http.cache.TaggedCache",
        "LOCATION": "console_cache",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    }
}

# The site

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "guardian",
    "rest_framework",
    "ledger",
    "workers",
    "console.notifications",
]
MIDDLEWARE = [
    "console.http.probes.ProbeMiddleware",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "console.http.pages.errors.PageMiddleware",
    "console.http.api.problems.ProblemMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "console.http.shortcut.middleware",  # What follows is only for pages.
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "console.access.middleware.SignInMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "console.http.durable_replies.middleware",
    "console.http.pages.replies.ReplyMiddleware",
]
ROOT_URLCONF = "console.urls"
USE_I18N = False
TIME_ZONE = "UTC"

# A wheel has the templates and static files inside this package, and a checkout beside it.
_package = Path(__file__).resolve().parent
_files = _package if (_package / "templates").is_dir() else _package.parent
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_files / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": [
                "console.http.pages.tags",
                "console.calls.sentences",
                "console.statements.sentences",
                "console.tasks.sentences",
                "django.templatetags.static",
            ],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
FORM_RENDERER = "console.http.pages.forms.Renderer"
STATIC_URL = "/static/"
STATICFILES_DIRS = [_files / "static"]
WHITENOISE_USE_FINDERS = True

# Security


def _derive_secret() -> str:
    from ledger.store import keyfile  # Its models cannot load before these settings have.

    return keyfile.keys().mac("django").hex()


SECRET_KEY = lazy(_derive_secret, str)()
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]"]
if PUBLIC_URL:
    _host = urlsplit(PUBLIC_URL).hostname or ""
    ALLOWED_HOSTS.append(f"[{_host}]" if ":" in _host else _host)
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
_is_https = bool(PUBLIC_URL and PUBLIC_URL.startswith("https:"))
if _is_https:
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_HSTS_SECONDS = 365 * 86_400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
# The web server speaks no TLS, so an https address has a proxy before it.
ALLAUTH_TRUSTED_PROXY_COUNT = (
    int(_is_https) if _env.trusted_proxies is None else _env.trusted_proxies
)
SESSION_ENGINE = "ledger.access.sessions"
# Cookies ignore the port, so Django's own names would collide with other sites on this host.
SESSION_COOKIE_NAME = "counterfoil_session"
CSRF_COOKIE_NAME = "counterfoil_csrf"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"
CSRF_FAILURE_VIEW = "console.http.pages.errors.stale_form"
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "base-uri": [NONE],
        "form-action": [SELF],
        "frame-ancestors": [NONE],
        "object-src": [NONE],
    }
}

# Signing in

AUTH_USER_MODEL = "ledger.Account"
AUTHENTICATION_BACKENDS = [
    "allauth.account.auth_backends.AuthenticationBackend",
    "guardian.backends.ObjectPermissionBackend",
]
ANONYMOUS_USER_NAME = None
LOGIN_URL = LOGOUT_REDIRECT_URL = "account_login"
LOGIN_REDIRECT_URL = "attention"
ACCOUNT_ADAPTER = "console.access.adapters.AccountAdapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_RATE_LIMITS = {
    "login": "30/m/ip",
    "login_failed": "10/m/ip,5/5m/key",
    "record_failure": "30/5m/key",  # These two limit the events that failed sign-ins add.
    "record_throttled": "1/5m/key",
}
MFA_ADAPTER = "console.access.adapters.TotpAdapter"
MFA_ALLOW_UNVERIFIED_EMAIL = True  # An address is only for notifications.
MFA_REAUTHENTICATION_REQUIRED = False  # The form that changes an app asks for a code itself.
MFA_TOTP_ISSUER = "Counterfoil"
MFA_TOTP_TOLERANCE = 1
OIDC = _env.oidc()
# Groups are read only at sign-in, so this is how long a session can lag behind the provider.
OIDC_SESSION_SECONDS = 12 * 3600
SOCIALACCOUNT_ADAPTER = "console.access.oidc.Adapter"
_validators = "django.contrib.auth.password_validation"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"{_validators}.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": f"{_validators}.UserAttributeSimilarityValidator"},
    {"NAME": f"{_validators}.CommonPasswordValidator"},
    {"NAME": f"{_validators}.NumericPasswordValidator"},
]

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "chosen": {
            "()": {"text": logs.TextFormatter, "json": logs.JsonFormatter}[_env.log_format],
            "quoting": _env.log_exceptions == "messages",
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "chosen"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        "console": {"level": "INFO"},
        "workers": {"level": "INFO"},
    },
}
