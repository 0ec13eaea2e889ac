// Stops with containers of ten million elements among its locals.
#include <list>
#include <numeric>
#include <set>
#include <unordered_set>
#include <vector>

int main() {
    std::vector<int> vector(10'000'000);
    std::iota(vector.begin(), vector.end(), 0);
    std::list<int> list(vector.begin(), vector.end());
    std::set<int> set(vector.begin(), vector.end());
    std::unordered_set<int> unordered_set(vector.begin(), vector.end());
    // Its nodes are linked in an order that no prefetcher can follow.
    std::list<int> nodes(vector.begin(), vector.end()), scattered_list;
    std::vector<std::list<int>::iterator> places;
    for (auto place = nodes.begin(); place != nodes.end(); ++place) places.push_back(place);
    for (std::size_t index = 0; index < places.size(); index++)
        scattered_list.splice(scattered_list.end(), nodes, places[index * 6'180'341 % places.size()]);
    for (volatile int round = 0; round < 1000; round = round + 1) {
        asm volatile("nop" : : "m"(vector), "m"(list), "m"(set), "m"(unordered_set), "m"(scattered_list) : "memory"); // @stop
    }
}
