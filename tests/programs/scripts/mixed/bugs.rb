# bugs.rb CALLER HOW LIBRARY
require "fiddle"

CALLER, HOW, LIBRARY = ARGV
ADDRESS = HOW == "library" ? Fiddle.dlopen(LIBRARY)["store"] : Fiddle::Handle::DEFAULT["strlen"]
CALL = Fiddle::Function.new(ADDRESS, [Fiddle::TYPE_VOIDP], Fiddle::TYPE_INT)

def checkout
  CALL.call(nil)
end

def refund
  CALL.call(nil)
end

send(CALLER)
