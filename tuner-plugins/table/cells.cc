#include "cells.h"

#include <algorithm>
#include <boost/tokenizer.hpp>
#include <charconv>
#include <climits>
#include <cmath>
#include <cstdint>
#include <weft/detail/text_file.hpp>

namespace weft::table {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr auto kNowhere = std::string_view::npos;
constexpr long double kBeyondAnyCall = 0x1p60;

// What word processors and web pages put in place of a blank, a minus sign or a quote.
std::string in_plain_characters(std::string line) {
  static constexpr std::pair<std::string_view, const char*> kPlain[] = {
      {"\u00a0", " "},  {"\u202f", " "},  {"\u2212", "-"}, {"\u2013", "-"}, {"\u201c", "\""},
      {"\u201d", "\""}, {"\u201e", "\""}, {"\u2018", "'"}, {"\u2019", "'"}};
  for (const auto& [fancy, plain] : kPlain) {
    for (size_t at = 0; (at = line.find(fancy, at)) != kNowhere;) line.replace(at, fancy.size(), plain);
  }
  return line;
}

// A # within a row starts no comment where it may be a spreadsheet's #REF! or #N/A.
std::string without_comment(const std::string& line) {
  const size_t first = line.find_first_not_of("\",; \t");
  if (first == kNowhere || line[first] == '#') return "";
  for (size_t at = line.find('#'); at != kNowhere; at = line.find('#', at + 1)) {
    const bool opens_cell = std::string_view(",;\t\"").find(line[at - 1]) != kNowhere;
    if (!opens_cell || line[at + 1] == ' ') return line.substr(0, at);
  }
  return line;
}

std::string_view without_single_quotes(std::string_view cell) {
  const bool has_them = cell.size() >= 2 && cell.front() == '\'' && cell.back() == '\'';
  return has_them ? cell.substr(1, cell.size() - 2) : cell;
}

Cells split_at(const std::string& line, const char* separators) {
  using Separator = boost::escaped_list_separator<char>;
  Cells cells;
  for (const std::string& cell : boost::tokenizer(line, Separator("", separators, "\"")))
    cells.emplace_back(without_single_quotes(detail::trim(cell)));
  return cells;
}

// Drops the empty cells after a first one that holds the whole line.
std::string without_padding(const std::string& line) {
  for (const char* separator : {",", ";"}) {
    if (!line.ends_with(separator)) continue;
    std::string rest = line.substr(0, line.find_last_not_of(separator) + 1);
    if (split_at(rest, separator).size() == 1) return rest;
  }
  return line;
}

// Each line for itself, since tables get pasted together. A comma may also stand within a number.
Cells split_at_likeliest(const std::string& text) {
  Cells best = split_at(text, ",");
  const auto merit = [](const Cells& cells) { return std::pair(count_values(cells), cells.size()); };
  for (const char* separator : {";", "\t"}) {
    if (text.find(separator) == kNowhere) continue;
    Cells cells = split_at(text, separator);
    if (merit(cells) > merit(best)) best = std::move(cells);
  }
  return best;
}

char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

std::string folded(std::string_view text, std::string_view ignored) {
  std::string rest;
  for (const char c : text) {
    if (ignored.find(c) == kNowhere) rest += lower(c);
  }
  return rest;
}

bool is_number(std::string_view cell) {
  if (cell.starts_with('-')) cell.remove_prefix(1);
  return cell.find_first_of(kDigits) == 0 &&
         cell.find_first_not_of("0123456789.,+ eEkKmMgGtTiBb") == kNowhere && cell.size() <= 32;
}

bool means_any(std::string_view cell) {
  const std::string word = folded(cell, "");
  const bool is_minus_one = word == "-1" || ((word.starts_with("-1.") || word.starts_with("-1,")) &&
                                             word.find_first_not_of('0', 3) == kNowhere);
  return is_minus_one || word == "*" || word == "any" || word == "default";
}

// As 65,536 and 1.048.576 have.
bool has_groups_of_thousands(std::string_view number, char mark) {
  const size_t first = number.find(mark);
  if (first == 0 || first > 3 || number[0] == '0' || (number.size() - first) % 4 != 0) return false;
  for (size_t i = first; i < number.size(); ++i) {
    if ((number[i] == mark) != ((i - first) % 4 == 0)) return false;
  }
  return true;
}

std::string without_thousands_marks(std::string number, bool may_have_fraction) {
  for (const char mark : {',', '.'}) {
    const char other = mark == ',' ? '.' : ',';
    if (!has_groups_of_thousands(std::string_view(number).substr(0, number.find(other)), mark)) continue;
    const bool may_be_decimal = number.find_first_of(",.") == number.find_last_of(",.") &&
                                (may_have_fraction || number.ends_with("000"));
    if (may_be_decimal) throw BadCell("may have thousands or decimals; write it with digits alone");
    std::erase(number, mark);
    break;
  }
  return number;
}

// A long double holds every 64-bit size exactly.
long double read_quantity(std::string text, int binary_exponent, const char* expected) {
  const size_t exponent_at = text.find('e');
  if (exponent_at == kNowhere) text = without_thousands_marks(text, binary_exponent > 0);
  std::replace(text.begin(), text.end(), ',', '.');
  long double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || *end != '\0' || !std::isfinite(value)) throw BadCell(expected);
  if (value < 0) throw BadCell("is negative");
  if (const size_t point = text.find('.'); exponent_at != kNowhere && point != kNowhere) {
    const int decimals = static_cast<int>(exponent_at - point - 1);
    if (value < kBeyondAnyCall && std::atoi(&text[exponent_at + 1]) > decimals)
      throw BadCell("may have been rounded by a spreadsheet; write all its digits, or a size such as 4G");
  }
  if (binary_exponent == 0 && value != std::floor(value)) throw BadCell("is not a whole number");
  return std::ldexp(value, binary_exponent);
}

}  // namespace

std::string choice_of(const Row& row) {
  return std::string(kAlgos[static_cast<size_t>(row.algo)][0]) + "/" +
         std::string(kProtos[static_cast<size_t>(row.proto)][0]);
}

std::optional<size_t> find_name(std::span<const Names> names, std::string_view cell) {
  constexpr std::string_view kIgnored = " _-";
  const std::string word = folded(cell, kIgnored);
  for (size_t i = 0; i < names.size() && !word.empty(); ++i) {
    for (const std::string_view name : names[i]) {
      if (name.empty()) break;
      if (lower(name[0]) == word[0] && folded(name, kIgnored) == word) return i;
    }
  }
  return std::nullopt;
}

size_t count_values(const Cells& cells) {
  return std::count_if(cells.begin(), cells.end(), [](const std::string& cell) {
    return is_number(cell) || find_name(kFuncs, cell) || find_name(kAlgos, cell) || find_name(kProtos, cell);
  });
}

Cells split(const std::string& line) {
  constexpr size_t kValuesOfARow = 5;
  const std::string text = without_padding(without_comment(in_plain_characters(line)));
  Cells best = split_at_likeliest(text);
  // A spreadsheet that expects another separator takes a whole row or header for one cell, and may quote it.
  if (best.size() == 1 && text.starts_with('"')) {
    Cells inner = split_at_likeliest(best[0]);
    if (const size_t values = count_values(inner); values == 0 || values >= kValuesOfARow) return inner;
  }
  if (text.find_first_of(",;") == kNowhere && count_values(best) < kValuesOfARow) {
    Cells words = split_at(text, " \t");
    std::erase(words, "");
    if (count_values(words) >= kValuesOfARow) return words;
  }
  return best;
}

size_t read_name(std::span<const Names> names, std::string_view cell) {
  if (const auto index = find_name(names, cell)) return *index;
  std::string known;
  for (const Names& value : names) known.append(known.empty() ? "" : ", ").append(value[0]);
  throw BadCell("is none of " + known);
}

size_t read_size(std::string_view cell) {
  constexpr const char* kExpected = "is not a size, such as 512, 64K, 1.5M or 2G";
  std::string text = folded(cell, " _'");
  const bool ends_in_ib = text.ends_with("ib");
  if (text.ends_with('b')) text.resize(text.size() - (ends_in_ib ? 2 : 1));
  const size_t prefix = text.empty() ? kNowhere : std::string_view("kmgt").find(text.back());
  if (prefix == kNowhere && ends_in_ib) throw BadCell(kExpected);
  if (prefix != kNowhere) text.pop_back();
  const int exponent = prefix == kNowhere ? 0 : 10 * static_cast<int>(prefix + 1);
  const long double bytes = read_quantity(text, exponent, kExpected);
  return bytes >= static_cast<long double>(SIZE_MAX) ? SIZE_MAX : static_cast<size_t>(bytes);
}

// NCCL's reader takes -1 for the largest size too.
size_t read_size_or_no_limit(std::string_view cell) {
  return means_any(cell) || folded(cell, "") == "inf" ? SIZE_MAX : read_size(cell);
}

int read_number_or_any(std::string_view cell) {
  if (cell.empty() || means_any(cell)) return kAny;
  const long double number = read_quantity(folded(cell, " "), 0, "is neither a number nor -1");
  if (number > INT_MAX) throw BadCell("is too large");
  return static_cast<int>(number);
}

int read_flag_or_any(std::string_view cell) {
  constexpr auto kFlags = std::to_array<Names>({{"no", "false"}, {"yes", "true"}});
  const auto flag = find_name(kFlags, cell);
  return flag ? static_cast<int>(*flag) : read_number_or_any(cell);
}

}  // namespace weft::table
