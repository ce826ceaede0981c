// Most of the work is a copy that nobody meant to make.
#include <map>
#include <string>
#include <vector>

struct Order {
  std::string customer;
  std::vector<std::string> items;
};

static size_t size_of(Order order) { return order.items.size(); }

__attribute__((noipa)) size_t total(const std::vector<Order>& orders) {
  std::map<std::string, size_t> by_customer;
  for (const Order& order : orders) {
    const size_t size = size_of(order);
    by_customer[order.customer] += size;
  }
  return by_customer.size();
}

int main() {
  const std::vector<Order> orders(100,
                                  {"a customer", std::vector<std::string>(8, "an item with a long name")});
  for (int round = 0; round < 100; round++) total(orders);
}
