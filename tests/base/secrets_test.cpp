#include "base/secrets.h"

#include <random>

#include "base/source_secrets.h"
#include "catch.h"

namespace pystack {
namespace {

std::string command(const std::vector<std::string>& arguments) { return command_text(arguments, Secrets::Masked); }

template <class Pieces>
std::string random_text(std::mt19937& random, const Pieces& pieces) {
  std::string text;
  while (random() % 24 != 0) text += pieces[random() % pieces.size()];
  return text;
}

}  // namespace

TEST_CASE("names of secrets are known in any spelling") {
  for (const char* name : {"password", "DB_PASSWD", "dbPass", "authHeader", "X-Api-Key", "--token", "pw"})
    CHECK(names_secret(name));
  for (const char* name : {"passenger", "author", "key", "compass", "tokenizer", "--max-tokens", ""})
    CHECK_FALSE(names_secret(name));
}

TEST_CASE("secrets inside a text are masked") {
  CHECK(masked("postgres://app:ab/c@d+@db/shop") == "postgres://app:<masked>@db/shop");
  CHECK(masked("amqp://a:x1@h1;amqp://:x2@h2") == "amqp://a:<masked>@h1;amqp://:<masked>@h2");
  CHECK(masked("app:x1@tcp(db)/shop") == "app:<masked>@tcp(db)/shop");
  CHECK(masked("https://x1@git.example/a ssh://git@h") == "https://<masked>@git.example/a ssh://git@h");
  CHECK(masked("http://auth:8080/a mailto:ann@h") == "http://auth:8080/a mailto:ann@h");
  CHECK(masked("host=db password=x1 user=ann") == "host=db password=<masked> user=ann");
  CHECK(masked("https://h:8/p?access_token=x1&page=2") == "https://h:8/p?access_token=<masked>&page=2");
  CHECK(masked("Authorization: Bearer x1\r\nHost: h") == "Authorization: <masked>\r\nHost: h");
  CHECK(masked(R"({"token": "x \" 1", "n": 2})") == R"({"token": "<masked>", "n": 2})");
  CHECK(masked("backup --password 'x 1' --to /srv") == "backup --password '<masked>' --to /srv");
  CHECK(masked("use AKIA" + std::string(16, 'X') + " here") == "use <masked> here");
  CHECK(masked("-----BEGIN PRIVATE KEY-----\nx1\nx2\n") == "-----BEGIN PRIVATE KEY-----\n<masked>\n<masked>\n");
  CHECK(masked("smtp://ann@mail.example:x1@h:587") == "smtp://ann@mail.example:<masked>@h:587");
  CHECK(masked("db://ann:x1@h/db?name=a@b") == "db://ann:<masked>@h/db?name=a@b");
  CHECK(masked("UID=ann;PWD={x1};DSN=db") == "UID=ann;PWD=<masked>;DSN=db");
  CHECK(masked("CREATE USER a IDENTIFIED BY 'x1';") == "CREATE USER a IDENTIFIED BY '<masked>';");
  CHECK(masked("X-Api-Key:x1") == "X-Api-Key:<masked>");
  for (const char* text : {R"({"id":7,"to":"ann@h"})", "http://h:8000/users/ann@h", "python:3.12@sha256:ab", "auth:app",
                           "token_service:app", "tests/test_auth.py::test_a"}) {
    CHECK(masked(text) == text);
  }
  CHECK(masked_template("redis://{user}:{password}@h token=%s") == "redis://{user}:{password}@h token=%s");
}

TEST_CASE("secrets on a command line are masked, and what stands beside them is not") {
  CHECK(command({"app", "--password", "x 1", "--port", "8"}) == "app --password <masked> --port 8");
  CHECK(command({"app", "--db-pass=x 1&2", "a"}) == "app --db-pass=<masked> a");
  CHECK(command({"env", "API_KEY=x;1", "HOME=/h", "app"}) == "env API_KEY=<masked> HOME=/h app");
  CHECK(command({"app", "--auth", "--port", "8", "--no-auth", "a"}) == "app --auth --port 8 --no-auth a");
  CHECK(command({"sh", "-c", "psql 'host=h password=x1' -q"}) == "sh -c psql 'host=h password=<masked> -q");
  CHECK(command({"/bin/mysqldump", "-uann", "-px1", "shop"}) == "/bin/mysqldump -uann -p<masked> shop");
  CHECK(command({"app", "s3.secret.key=x&1", "--client_key", "x2"}) ==
        "app s3.secret.key=<masked> --client_key <masked>");
  CHECK(command({"sh", "-c", "PGPASSWORD=x1 psql shop"}) == "sh -c PGPASSWORD=<masked> psql shop");
  CHECK(command({"python", "-c", "mail.login(a, 'x1')"}) == "python -c mail.login(a, '<masked>')");
  CHECK(command({"mongo_sync.py", "-p", "8"}) == "mongo_sync.py -p 8");
  CHECK(command({"mysql", "-p", "shop"}) == "mysql -p shop");
  CHECK(command({"openssl", "-passin", "pass:x1"}) == "openssl -passin pass:<masked>");
  CHECK(command({"sshpass", "-p", "x1", "ssh"}) == "sshpass -p <masked> ssh");
  CHECK(command({"app", "-p", "8", "--max-tokens", "9"}) == "app -p 8 --max-tokens 9");
  CHECK(command({"worker: app --token x1 [idle]"}) == "worker: app --token <masked> [idle]");
  CHECK(command_text(std::vector<std::string>{"app", "--token", "x1"}, Secrets::Shown) == "app --token x1");
}

TEST_CASE("a command line is masked before it is cut") {
  const std::string start(kMaxCommandLine - 16, 'a');
  CHECK(command({start, "db://ann:" + std::string(30, 'x') + "@h"}) == start + " db://ann:<maske…");
}

TEST_CASE("literals that are given to a secret's name are masked") {
  const auto [source, wanted] = GENERATE(table<std::string, std::string>({
      {R"(API_TOKEN = "x1")", R"(API_TOKEN = "<masked>")"},
      {R"(connect(user="shop", password='my-password', port=5432))",
       R"(connect(user="shop", password='<masked>', port=5432))"},
      {R"(self.secret: bytes = b"x\"1"; name = "a")", R"(self.secret: bytes = b"<masked>"; name = "a")"},
      {R"(def f(password: str = "x1", mode="r"):)", R"(def f(password: str = "<masked>", mode="r"):)"},
      {R"({"PASSWORD": "x1", "HOST": "db"})", R"({"PASSWORD": "<masked>", "HOST": "db"})"},
      {R"(os.environ["DB_PASS"] = "x1")", R"(os.environ["DB_PASS"] = "<masked>")"},
      {R"(key = os.getenv("SECRET_KEY", "x1"))", R"(key = os.getenv("SECRET_KEY", "<masked>"))"},
      {R"(token = os.environ.get("T", "x1"))", R"(token = os.environ.get("T", "<masked>"))"},
      {R"(run(["psql", "--password", "x1", "shop"]))", R"(run(["psql", "--password", "<masked>", "shop"]))"},
      {R"(get(url, auth=("ann", "x1"), mode="a"))", R"(get(url, auth=("<masked>", "<masked>"), mode="a"))"},
      {R"(if password != "x1":)", R"(if password != "<masked>":)"},
      {R"(user.set_password("x1"))", R"(user.set_password("<masked>"))"},
      {R"(user, pw = "ann", "x1")", R"(user, pw = "<masked>", "<masked>")"},
      {R"(conf["db.password"] = "x1")", R"(conf["db.password"] = "<masked>")"},
      {R"(if "x1" == password and mode == "a": log("b"))", R"(if "<masked>" == password and mode == "a": log("b"))"},
      {R"(if password in ("x1", "x2"): log("b"))", R"(if password in ("<masked>", "<masked>"): log("b"))"},
      {R"(connect(getenv("PGPASS") or "x1"))", R"(connect(getenv("PGPASS") or "<masked>"))"},
      {R"(run(["mysql", "-px1", "shop"]))", R"(run(["mysql", "-p<masked>", "shop"]))"},
      {R"(STRIPE_KEY = decode("x1"))", R"(STRIPE_KEY = decode("<masked>"))"},
      {"pin_secret = 123456", "pin_secret = <masked>"},
      {R"(connect("db://ann:x1@h")  # password: x2)", R"(connect("db://ann:<masked>@h")  # password: <masked>)"},
      {"SECRET = (\n  'x1'\n  'x2'\n)\nname = 'a'", "SECRET = (\n  '<masked>'\n  '<masked>'\n)\nname = 'a'"},
      {"SECRET = \\\r\n  '''x1\r\nx2'''\r\nf('a')", "SECRET = \\\r\n  '''<masked>\r\n<masked>'''\r\nf('a')"},
      {R"(#define API_KEY "x1")", "#define API_KEY <masked>"},
      {R"(int f() { char *pw = "x1"; g("a"); })", R"(int f() { char *pw = "<masked>"; g("a"); })"},
  }));
  CHECK(masked_source(source) == wanted);
  CHECK(masked_source(wanted) == wanted);
}

TEST_CASE("code that only handles a secret stays as it is") {
  for (const char* source :
       {"connect(password=password, port=5432)", R"(token = request.headers["X-Token"])",
        R"(def check_password(self, mode="fast"):)", R"(raise InvalidToken("expired"))",
        R"(url = f"db://{user}:{password}@h")", R"(password = "")", "tokens = 0",
        R"(for token in tokens: out = text("a", 12345))", R"(token = cursor.execute("SELECT a FROM b"))",
        R"(cookies = fetch("http://h/a", timeout=1000))"}) {
    CHECK(masked_source(source) == source);
  }
}

TEST_CASE("text that names no secret stays as it is") {
  std::mt19937 random(GENERATE(range(0U, 200U)));
  const std::string text = random_text(random, std::string_view("ab:=/ \"'&\n-\\#([{}]),;"));
  CHECK(masked(text) == text);
  CHECK(masked_source(text) == text);
  CHECK(masked(text + " pw=x1").find("x1") == std::string::npos);
}

TEST_CASE("masking keeps the number of every line") {
  std::mt19937 random(GENERATE(range(0U, 300U)));
  const std::vector<std::string> pieces{"pw", "=",  ":", "\"", "'", "'''", "\n",      "\r\n", "\\",   "(",
                                        ")",  "a1", "#", ",",  " ", "@",   "--token", "://",  "12345"};
  const std::string text = random_text(random, pieces);
  const std::string result = masked_source(text);
  CHECK(std::count(result.begin(), result.end(), '\n') == std::count(text.begin(), text.end(), '\n'));
  CHECK(std::count(result.begin(), result.end(), '\r') == std::count(text.begin(), text.end(), '\r'));
}

}  // namespace pystack
