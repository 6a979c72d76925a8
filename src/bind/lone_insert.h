#pragma once

#include "bind/first_binding.h"
