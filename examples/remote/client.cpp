// Usage: client [ADDRESS:]PORT TIMEOUT_MS
// For each number on its standard input, demaps that many random symbols, and says who did the work.
#include "client.hpp"

#include <cstdio>
#include <iostream>
#include <random>

int main(int count, char** arguments) try {
  if (count != 3) throw std::runtime_error("usage: client [ADDRESS:]PORT TIMEOUT_MS");
  const std::chrono::milliseconds timeout(remote::parse_number(arguments[2], 60000, "the timeout"));
  remote::Demapper client(remote::parse_address(arguments[1]), timeout);
  demapper::Session reference;
  std::mt19937 random;
  for (std::string word; std::cin >> word;) {
    const std::size_t size = remote::parse_number(word, 1 << 20, "a call's size");
    std::vector<std::int16_t> symbols(2 * size);
    std::vector<std::int16_t> magnitudes(2 * size);
    for (std::int16_t& value : symbols)
      value = std::uniform_int_distribution<std::int16_t>(-600, 600)(random);
    for (std::int16_t& value : magnitudes)
      value = std::uniform_int_distribution<std::int16_t>(200, 400)(random);
    std::vector<std::int16_t> llrs(size * remote::Demapper::bits_per_symbol);
    std::vector<std::int16_t> wanted = llrs;
    const bool is_remote = client.demap(size, symbols.data(), magnitudes.data(), llrs.data());
    reference.demap(size, symbols.data(), magnitudes.data(), wanted.data());
    int difference = 0;
    for (std::size_t position = 0; position < llrs.size(); ++position)
      difference = std::max(difference, std::abs(llrs[position] - wanted[position]));
    std::printf("%zu symbols, within %d of a local call: %s%s\n", size, difference,
                is_remote ? "on the server" : "here, since ", client.trouble());
    std::fflush(stdout);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
