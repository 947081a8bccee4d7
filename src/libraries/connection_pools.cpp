#include "libraries/connection_pools.h"

#include <array>

namespace pystack {
namespace {

constexpr std::array kWaits{
    PoolWait{"sqlalchemy/pool/impl.py", "_do_get", "a connection from SQLAlchemy's pool"},
    PoolWait{"urllib3/connectionpool.py", "_get_conn", "a connection from urllib3's pool"},
};

constexpr std::array kLeases{
    // SQLAlchemy 1.4 and 2.
    PoolLease{"Connection", "_dbapi_connection._pool"},
    PoolLease{"_ConnectionFairy", "_pool", "dbapi_connection"},
    PoolLease{.type = "Session", .pool = {}, .leases = "_transaction._connections"},

    // urllib3, which `requests` is built on.
    PoolLease{.type = "HTTPConnectionPool", .pool = {}, .function = "_make_request"},
    PoolLease{"HTTPResponse", "_pool", "_connection"},
    PoolLease{"Response", "raw._pool", "raw._connection"},
};

}  // namespace

std::span<const PoolWait> pool_waits() { return kWaits; }
std::span<const PoolLease> pool_leases() { return kLeases; }

}  // namespace pystack
