// Interfaces are listed through a pointer inside the request, and described one by one.
#include "../guest.h"
#include <net/if.h>

TEST {
    struct ifreq list[16] = {}, loopback = {.ifr_name = "lo"};
    struct ifconf request = {sizeof list, {.ifcu_req = list}};
    int any = OK(socket(AF_INET, SOCK_DGRAM, 0));
    OK(ioctl(any, SIOCGIFCONF, &request));
    CHECK(request.ifc_req == list && !strcmp(list[0].ifr_name, "lo"));
    CHECK(ioctl(any, SIOCGIFFLAGS, &loopback) == 0 && loopback.ifr_flags & IFF_LOOPBACK);
    CHECK(ioctl(any, SIOCGIFINDEX, &loopback) == 0 && loopback.ifr_ifindex == 1);
    OBSERVE(list);
}
