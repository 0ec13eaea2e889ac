// A recorded call fails as on a kernel that lacks it. Its arguments make it harmless natively.
#define REFUSED(call, error) (is_recorded() ? FAILS(call, error) : CHECK((long)(call) == -1))
