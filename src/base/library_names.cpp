#include "base/library_names.h"

namespace pystack {
namespace {

// Each list has a space on both sides of each name.

// Modules such as `profile` and `secrets` are left out, because a file of that name is more often the user's own.
constexpr std::string_view kStandardModules =
    " __future__ _aix_support _android_support _apple_support _ast_unparse _bootlocale _bootsubprocess"
    " _collections_abc _colorize _compat_pickle _compression _ios_support _markupbase _opcode_metadata _osx_support"
    " _py_abc _py_warnings _pydatetime _pydecimal _pyio _pylong _sitebuiltins _strptime _threading_local _weakrefset"
    " abc aifc annotationlib argparse ast asynchat asyncore base64 bdb binhex bisect bz2 cProfile cgi cgitb codecs"
    " codeop colorsys compileall configparser contextlib contextvars copy copyreg crypt csv dataclasses datetime"
    " decimal difflib dis doctest enum filecmp fileinput fnmatch fractions ftplib functools genericpath getopt"
    " getpass gettext glob graphlib gzip hashlib heapq hmac imaplib imghdr imp inspect io ipaddress keyword"
    " linecache locale lzma mailbox mailcap mimetypes modulefinder netrc nntplib ntpath nturl2path opcode operator"
    " optparse os pathlib pdb pickle pickletools pkgutil platform plistlib poplib posixpath pprint pstats pty"
    " py_compile pyclbr pydoc queue quopri random re reprlib rlcompleter runpy sched selectors shelve shlex shutil"
    " signal smtpd smtplib sndhdr socket socketserver sre_compile sre_constants sre_parse ssl stat string stringprep"
    " struct subprocess sunau symtable sysconfig tabnanny tarfile telnetlib tempfile textwrap threading timeit"
    " tokenize traceback tracemalloc tty types typing uu uuid warnings wave weakref webbrowser xdrlib zipapp zipfile"
    " zipimport ";

constexpr std::string_view kStandardPackages =
    " _pyrepl asyncio collections compression concurrent ctypes curses dbm distutils email encodings ensurepip html"
    " http idlelib importlib json lib2to3 logging multiprocessing pathlib pydoc_data re sqlite3 string sysconfig"
    " tkinter tomllib unittest urllib venv wsgiref xml xmlrpc zipfile zoneinfo ";

constexpr std::string_view kWellKnownPackages =
    " IPython MySQLdb OpenSSL PIL _pytest aiohttp alembic amqp anyio asgiref asyncpg attr attrs babel billiard boto3"
    " botocore bs4 celery cffi charset_normalizer click cryptography dask dateutil ddtrace distributed django"
    " elasticsearch eventlet fastapi flask fsspec gevent google graphql greenlet grpc gunicorn h11 h2 httpcore httpx"
    " idna ipykernel jax jinja2 joblib jsonschema kafka keras kombu lxml markupsafe marshmallow matplotlib networkx"
    " numba numpy openpyxl opentelemetry packaging pandas pika pip pkg_resources pluggy polars prometheus_client"
    " psutil psycopg psycopg2 pyarrow pydantic pydantic_core pygments pymongo pymysql pyspark pytest pytz ray redis"
    " requests rest_framework rich s3transfer sanic scipy scrapy sentry_sdk setuptools sklearn sqlalchemy starlette"
    " sympy tensorflow torch torchvision tornado tqdm transformers trio twisted urllib3 uvicorn uvloop websockets"
    " werkzeug xarray yaml yarl zmq ";

bool is_listed(std::string_view list, std::string_view name) {
  if (name.empty() || name.find(' ') != std::string_view::npos) return false;
  for (std::size_t at = list.find(name); at != std::string_view::npos; at = list.find(name, at + 1)) {
    if (list[at - 1] == ' ' && list[at + name.size()] == ' ') return true;
  }
  return false;
}

}  // namespace

bool is_standard_module(std::string_view name) { return is_listed(kStandardModules, name); }
bool is_standard_package(std::string_view name) { return is_listed(kStandardPackages, name); }
bool is_well_known_package(std::string_view name) { return is_listed(kWellKnownPackages, name); }

}  // namespace pystack
