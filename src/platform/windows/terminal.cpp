#include "platform/terminal.h"

#include <array>
#include <span>
#include <utility>

#include "platform/windows/streams.h"

namespace pystack::platform {
namespace {

constexpr WORD kForeground = FOREGROUND_RED | FOREGROUND_GREEN | FOREGROUND_BLUE | FOREGROUND_INTENSITY;

// What a terminal of Unix sends for the key.
std::string sequence_of(const KEY_EVENT_RECORD& key) {
  switch (key.wVirtualKeyCode) {
    case VK_UP: return "\x1b[A";
    case VK_DOWN: return "\x1b[B";
    case VK_RIGHT: return "\x1b[C";
    case VK_LEFT: return "\x1b[D";
    case VK_HOME: return "\x1b[H";
    case VK_END: return "\x1b[F";
    case VK_PRIOR: return "\x1b[5~";
    case VK_NEXT: return "\x1b[6~";
    case VK_BACK: return "\x7f";
    default: return key.uChar.UnicodeChar == 0 ? "" : narrow({&key.uChar.UnicodeChar, 1});
  }
}

// The attributes after one parameter of an `ESC [ ... m`.
WORD apply(int style, WORD attributes) {
  const auto background = static_cast<WORD>(attributes & kForeground << 4);
  if (style == 1) return attributes | FOREGROUND_INTENSITY;
  if (style == 2) return background | FOREGROUND_INTENSITY;
  if (style == 7) return attributes | COMMON_LVB_REVERSE_VIDEO;
  if (style < 30 || style > 37) return attributes;
  const int colour = style - 30;  // Its bits are red, green and blue, and the console's are the other way round.
  return static_cast<WORD>((attributes & ~7) | (colour & 1) << 2 | (colour & 2) | (colour & 4) >> 2);
}

WORD attributes_of(std::string_view styles, WORD plain) {
  int style = 0;
  for (const char letter : styles) {
    if (letter == ';') plain = apply(style, plain);
    style = letter == ';' ? 0 : 10 * style + (letter - '0');
  }
  plain = apply(style, plain);
  // Not every console honours COMMON_LVB_REVERSE_VIDEO, so swap the colours ourselves.
  const bool is_reversed = (plain & COMMON_LVB_REVERSE_VIDEO) != 0;
  return is_reversed ? static_cast<WORD>((plain & kForeground) << 4 | (plain >> 4 & kForeground)) : plain;
}

// Draws on a separate console screen buffer, and changes none of the user's console modes. Other output goes to the
// original buffer, and shows when that is restored.
class Console final : public Terminal {
 public:
  Console(Handle keyboard, Handle before, Handle screen)
      : keyboard_(std::move(keyboard)), before_(std::move(before)), screen_(std::move(screen)) {
    plain_ = facts_of(before_).wAttributes;
    SetConsoleMode(screen_.get(), 0);  // No wrapping.
    const CONSOLE_CURSOR_INFO hidden{1, FALSE};
    SetConsoleCursorInfo(screen_.get(), &hidden);
    if (is_console(stdin_)) SetStdHandle(STD_INPUT_HANDLE, nothing_.get());
  }
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() override { leave(); }

  Input poll() override {
    Input input;
    DWORD count = 0;
    input.is_gone = !GetNumberOfConsoleInputEvents(keyboard_.get(), &count);
    const Size before = std::exchange(polled_size_, size());
    input.needs_drawing = before != polled_size_;
    std::array<INPUT_RECORD, 64> events{};
    if (count == 0 || !ReadConsoleInputW(keyboard_.get(), events.data(), static_cast<DWORD>(events.size()), &count))
      return input;
    for (const INPUT_RECORD& event : std::span(events).first(count)) {
      if (event.EventType == KEY_EVENT && event.Event.KeyEvent.bKeyDown)
        input.keys += sequence_of(event.Event.KeyEvent);
    }
    return input;
  }

  [[nodiscard]] Size size() const override {
    const SMALL_RECT window = facts_of(screen_).srWindow;
    return {window.Right - window.Left + 1, window.Bottom - window.Top + 1};
  }

  void draw(const std::vector<std::string>& lines) override {
    if (!is_shown_) is_shown_ = SetConsoleActiveScreenBuffer(screen_.get());
    drawn_size_ = size();
    const SMALL_RECT window = facts_of(screen_).srWindow;
    for (SHORT row = window.Top; row <= window.Bottom; ++row) {
      const auto index = static_cast<std::size_t>(row - window.Top);
      draw_line({window.Left, row}, index < lines.size() ? lines[index] : std::string_view());
    }
  }

  void leave() override {
    if (std::exchange(is_shown_, false)) {
      SetConsoleActiveScreenBuffer(before_.get());
      FlushConsoleInputBuffer(keyboard_.get());
    }
    SetStdHandle(STD_INPUT_HANDLE, stdin_);
  }

 private:
  static CONSOLE_SCREEN_BUFFER_INFO facts_of(const Handle& buffer) {
    CONSOLE_SCREEN_BUFFER_INFO facts{};
    GetConsoleScreenBufferInfo(buffer.get(), &facts);
    return facts;
  }

  void draw_line(COORD start, std::string_view line) const {
    HANDLE screen = screen_.get();
    DWORD filled = 0;
    FillConsoleOutputCharacterW(screen, L' ', static_cast<DWORD>(drawn_size_.columns), start, &filled);
    FillConsoleOutputAttribute(screen, plain_, static_cast<DWORD>(drawn_size_.columns), start, &filled);
    SetConsoleCursorPosition(screen, start);
    for (std::string_view style; !line.empty();) {
      const std::size_t escape = line.find("\x1b[");
      SetConsoleTextAttribute(screen, attributes_of(style, plain_));
      write_all(screen, line.substr(0, escape));
      const std::size_t end = line.find('m', escape);
      if (end == std::string_view::npos) break;
      style = line.substr(escape + 2, end - escape - 2);
      line.remove_prefix(end + 1);
    }
  }

  Handle keyboard_;
  Handle before_;
  Handle screen_;
  Handle nothing_ = open_null_device();
  HANDLE stdin_ = GetStdHandle(STD_INPUT_HANDLE);
  WORD plain_ = 0;
  Size drawn_size_;
  Size polled_size_;  // From before the caller lays its lines out, so that a change in between brings another drawing.
  bool is_shown_ = false;
};

}  // namespace

Result<std::unique_ptr<Terminal>> take_terminal() {
  if (!is_console(GetStdHandle(STD_OUTPUT_HANDLE))) return nullptr;
  constexpr DWORD kRights = GENERIC_READ | GENERIC_WRITE;
  constexpr DWORD kShared = FILE_SHARE_READ | FILE_SHARE_WRITE;
  Handle keyboard = own(CreateFileW(L"CONIN$", kRights, kShared, nullptr, OPEN_EXISTING, 0, nullptr));
  Handle before = own(CreateFileW(L"CONOUT$", kRights, kShared, nullptr, OPEN_EXISTING, 0, nullptr));
  Handle screen = own(CreateConsoleScreenBuffer(kRights, kShared, nullptr, CONSOLE_TEXTMODE_BUFFER, nullptr));
  if (!keyboard || !before || !screen) return nullptr;
  return std::make_unique<Console>(std::move(keyboard), std::move(before), std::move(screen));
}

}  // namespace pystack::platform
