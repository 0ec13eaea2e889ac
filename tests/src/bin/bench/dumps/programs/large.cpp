// The last unit of a large program, where it aborts.
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

int settle(const std::map<std::string, int> &prices, const std::string &customer) {
    std::vector<std::string> names;
    int total = 0;
    for (const auto &[name, price] : prices) {
        names.push_back(name);
        total += price;
    }
    if (!customer.empty())
        std::abort();
    return total;
}

int main() { return settle({{"pears", 30}, {"figs", 12}}, "corner shop"); }
