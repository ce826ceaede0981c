#pragma once

namespace skidless::launch {

// The first process of a container inherits every orphan, and must reap them. If this is that process, it
// does only that and passes signals on, and the call returns in a child.
void act_as_init_if_first();

}  // namespace skidless::launch
