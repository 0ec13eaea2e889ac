// Long containers, and the elements at some indexes as the program itself sees them.
#include <cstdio>
#include <cstdlib>
#include <forward_list>
#include <list>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>

constexpr int LENGTH = 100000;

template <class Container> void print(const char *name, const Container &elements) {
    int index = 0;
    for (int element : elements) {
        if (index % 9091 < 2 || index + 1 == LENGTH) std::printf("%s %d %d\n", name, index, element);
        index++;
    }
}

int main() {
    std::list<int> list;
    std::unordered_map<std::string, int> hashed_names;
    std::map<std::string, int, std::greater<>> ordered_names;
    for (int index = 0; index < LENGTH; index++) {
        int key = list.emplace_back(index * 7919 % LENGTH * 2);
        if (index < 1000) hashed_names["key " + std::to_string(key)] = ordered_names["key " + std::to_string(key)] = key;
    }
    std::forward_list<int> forward(list.begin(), list.end());
    std::unordered_set<int> hashed(list.begin(), list.end());
    std::set<int> ordered(list.begin(), list.end());
    // Too long to be searched.
    std::unordered_map<int, int> huge;
    for (int key = 0; key < 1100000; key++) huge[key] = key + 1;
    print("list", list), print("forward", forward), print("hashed", hashed), print("ordered", ordered);
    std::fflush(stdout);
    std::abort();
}
