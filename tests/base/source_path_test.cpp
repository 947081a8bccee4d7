#include "base/source_path.h"

#include "catch.h"

namespace pystack {

TEST_CASE("a library's file is known by the paths of every system") {
  CHECK(import_path("/usr/lib/python3.12/asyncio/tasks.py") == "asyncio/tasks.py");
  CHECK(import_path("/opt/lib64/python3.13t/site-packages/a/b.py") == "a/b.py");
  CHECK(import_path("/opt/lib/python311.zip/os.py") == "os.py");
  CHECK(import_path(R"(C:\env\Lib\asyncio\tasks.py)") == R"(asyncio\tasks.py)");
  CHECK(import_path(R"(C:\Python39\lib\os.py)") == "os.py");
  CHECK(import_path(R"(C:\env\Lib\site-packages\a\b.py)") == R"(a\b.py)");
  CHECK(is_in_standard_library(R"(C:\env\Lib\os.py)"));
  CHECK_FALSE(is_in_standard_library(R"(C:\env\Lib\site-packages\a.py)"));
  for (const char* own : {R"(C:\app\lib\a.py)", "/app/Lib/a.py", "/my-site-packages/a.py", "/lib/python3x/a.py", ""}) {
    CHECK_FALSE(is_in_library(own));
  }
}

TEST_CASE("a short path is a library's by its first name") {
  for (const char* file : {"json/encoder.py", R"(concurrent\futures\thread.py)", "threading.py"}) {
    CHECK(is_in_standard_library(file));
  }
  CHECK(is_in_package("django/db/models/query.py"));
  CHECK_FALSE(is_in_standard_library("django/http/request.py"));
  for (const char* own :
       {"app.py", "json.py", "shop/json/encoder.py", "shop/threading.py", "./threading.py", "/threading.py",
        "/django/a.py", "threading/pool.py", "jsonapi/a.py", "test/a.py", "son/a.py"}) {
    INFO(own);
    CHECK_FALSE(is_in_library(own));
  }
}

TEST_CASE("both separators end a component") {
  CHECK(is_file(R"(C:\Lib\asyncio\locks.py)", "asyncio/locks.py"));
  CHECK_FALSE(is_file(R"(C:\Lib\my_asyncio\locks.py)", "asyncio/locks.py"));
  CHECK(is_in_folder(R"(C:\asyncio\not_asyncio\a.py)", "asyncio"));
  CHECK_FALSE(is_in_folder("/a/asyncio.py", "asyncio"));
  CHECK(base_name(R"(C:\a/b\c.py)") == "c.py");
}

TEST_CASE("on Windows, a folder called lib is the standard library's only for that library's names") {
  CHECK(is_in_standard_library(R"(C:\conda\envs\shop\lib\threading.py)"));
  CHECK(is_in_standard_library(R"(C:\conda\envs\shop\lib\asyncio\tasks.py)"));
  CHECK_FALSE(is_in_standard_library(R"(C:\shop\lib\orders.py)"));
}

}  // namespace pystack
