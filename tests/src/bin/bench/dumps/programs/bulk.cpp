// A unit with much debug info. Its types are private to it, so a program can link many copies.
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace {
template <int Kind> struct Record {
    std::string name;
    int values[Kind + 1];
};

template <int Kind> std::size_t use() {
    std::vector<std::shared_ptr<Record<Kind>>> list{std::make_shared<Record<Kind>>()};
    std::map<std::string, Record<Kind>> sorted{{"first", *list[0]}};
    std::unordered_map<int, Record<Kind>> hashed{{Kind, sorted["first"]}};
    return std::function<std::size_t()>([&] { return hashed.size(); })();
}

template <int... Kinds> std::size_t use_all(std::integer_sequence<int, Kinds...>) {
    return (use<Kinds>() + ...);
}

__attribute__((used)) std::size_t entry() { return use_all(std::make_integer_sequence<int, 20>()); }
} // namespace
