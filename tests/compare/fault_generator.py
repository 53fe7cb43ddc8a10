"""Makes, from a seed, a program of many faults whose expressions are known. Its argument picks one.

A fault starts at a root, follows links, and ends in a use. One pointer on the way is bad. Objects
are zeroed, so every pointer that is off the way is null too, as is the parameter `spare`. The
parameters `i` and `j` are both 2.
"""

import random
import re
from dataclasses import dataclass, field, replace
from signal import SIGFPE, SIGSEGV

from fault_types import TYPES, Types, named

BAD_POINTERS = {"null": "0", "unmapped": "0x7e57000000", "wild": "0x4141414141414140"}
LIBRARY_CALLS = ["strlen({})", "strcmp({}, buffer)", "strcmp(buffer, {})",
                 "memcpy(buffer, {}, j + 20)", "memcpy({}, buffer, j + 20)", "strchr({}, 'x')",
                 "memset({}, 1, j + 20)", "memcmp(buffer, {}, j + 20)", "strcpy({}, buffer)"]


@dataclass
class Fault:
    number: int
    source: str = ""
    signal: int = SIGSEGV
    value: str = "null"  # a key of BAD_POINTERS; a divisor counts as null
    subjects: set = field(default_factory=set)  # the spellings of what has that value
    expressions: set = field(default_factory=set)  # and those of the access
    is_ambiguous: bool = False  # it goes through a union, or starts at either of two variables
    traits: list = field(default_factory=list)


@dataclass(frozen=True)
class Pointer:
    type: str
    code: str  # as the source has it
    names: frozenset  # all that mean it, the code's own among them unless that calls a function
    made: str  # the same pointer in the code that sets the fault up


@dataclass(frozen=True)
class Object:
    """Its code and its names are what comes before a member, such as `p->`."""
    type: str
    code: str
    names: frozenset
    made: str
    subjects: frozenset

    def member(self, access):
        access = named(access, self.type)
        return (self.code + access, frozenset(name + access for name in self.names),
                self.made + access)


class Writer:
    """Writes one fault."""

    def __init__(self, number, types, chance):
        self.types, self.chance, self.number = types, chance, number
        self.fault = Fault(number, value=chance.choice(["null"] * 4 + ["unmapped", "wild"]))
        self.before, self.body, self.setup = [], [], []
        self.parameters = {"long i": "2", "int flag": "1", "long j": "2"}
        if chance.random() < 0.5:
            self.parameters = {"int i": "2", "int flag": "1", "unsigned j": "2"}
        self.receiver = None
        self.locals = iter(["first", "second", "third", "fourth", "fifth", "sixth"])

    def pick(self, *choices):
        choice = self.chance.choice(choices)
        if choice != "plain":
            self.fault.traits.append(choice)
        return choice

    def make(self, type, place, is_bad):
        """Puts a pointer at `place` before the fault runs, and gives a name for it there."""
        value = f"(void *){BAD_POINTERS[self.fault.value]}" if is_bad else "FRESH"
        name = f"made{len(self.setup)}"
        put = f"put(&{place}, {value})" if place else f"PASS({value})"
        self.setup.append(f"{type} *{name} = ({type} *){put};")
        return name

    def blame(self, subjects, expressions):
        self.fault.subjects |= subjects
        self.fault.expressions |= expressions

    def root(self, is_bad):
        type = self.chance.choice(TYPES)
        struct, name = f"struct {type}", f"the_{type}"
        self.parameters[f"{struct} *spare"] = "0"
        self.spare_type = type
        kind = self.pick(*["parameter"] * 4, "result", "global", "global member", "global element",
                         *["this", "this", "reference"] * self.types.is_cxx)
        if kind.startswith("global"):
            name = f"global{self.number}"
            declaration, name = {
                "global": (f"{struct} *{name}", name),
                "global member": (f"struct {{ {struct} *old, *now; }} {name}", f"{name}.now"),
                "global element": (f"{struct} *{name}[4]", f"{name}[i]")}[kind]
            self.before.append(f"static {declaration};")
            made = self.make(struct, name, is_bad)
            return self.dereference(self.hold(Pointer(type, name, frozenset([name]), made)), is_bad)

        made = self.make(struct, None, is_bad)
        if kind == "this":
            self.receiver = type, made
            return Object(type, self.chance.choice(["", "this->"]), frozenset(["", "this->"]),
                          f"{made}->", frozenset(["this"]))
        if kind == "reference":
            self.parameters[f"{struct} &{name}"] = f"*{made}"
            return Object(type, f"{name}.", frozenset([f"{name}."]), f"{made}->",
                          frozenset([name, f"&{name}"]))
        if kind == "result":
            self.parameters["long handle"] = f"(long){made}"
            self.body.append(f"{struct} *{name} = ({struct} *)keep(handle);")
        else:
            self.parameters[f"{struct} *{name}"] = made
        return self.dereference(self.hold(Pointer(type, name, frozenset([name]), made)), is_bad)

    def note_copy(self, code):
        """A new variable starts the expression afresh, unless it only repeats another."""
        self.fault.is_ambiguous = code.isidentifier() and not code.startswith("global")

    def hold(self, pointer):
        """May put the pointer in a variable, and do what could mislead about where it came from."""
        is_place = pointer.code in pointer.names and "_" in pointer.code and \
            not pointer.code.endswith(("unique", "shared"))
        kind = self.pick(*["plain"] * 9, "local", "local", "local across a call", "join",
                         *["source overwritten"] * is_place)
        if kind == "plain":
            return pointer
        name, struct = next(self.locals), f"struct {pointer.type}"
        code = pointer.code + ".get()" * pointer.code.endswith(("unique", "shared"))
        if kind == "join":
            code = f"flag ? {code} : ({struct} *)passed"
        self.body.append(f"{struct} *{name} = {code};")
        self.note_copy("" if kind == "source overwritten" else code)
        if kind == "local across a call":
            self.body.append(f"keep((long){name});")
        if kind == "source overwritten":
            self.body.append(f"{pointer.code} = ({struct} *)buffer;")
            self.body.append(f"keep((long){pointer.code});")
            return replace(pointer, code=name, names=frozenset([name]))
        return replace(pointer, code=name, names=pointer.names | {name})

    def dereference(self, pointer, is_bad):
        is_smart = pointer.code.endswith(("unique", "shared"))
        kind = self.pick(*["plain"] * 12, *["indexed pointer"] * (not is_smart),
                         *["local reference"] * self.types.is_cxx)
        step = "[i]." if kind == "indexed pointer" else "->"
        result = Object(pointer.type, pointer.code + step,
                        frozenset(name + step for name in pointer.names), pointer.made + step,
                        pointer.names)
        if kind == "local reference":
            name = next(self.locals)
            self.body.append(f"{pointer.type} &{name} = *{pointer.code};")
            self.note_copy(pointer.code)
            return replace(result, code=f"{name}.", names=result.names | {f"{name}."},
                           subjects=result.subjects | {name, f"&{name}"})
        return result

    def accessor(self, owner, access, type):
        """The member, through a function that is inlined if any are."""
        name = f"get{self.number}_{len(self.before)}"
        member = named(access, owner.type)
        if self.types.is_cxx:
            self.types.methods[owner.type].append(
                f"{type} {name}(long i) {{ return {member}; }}")
            self.before.append("")
            inside, subject, code = {"this->", ""}, "this", f"{owner.code}{name}(i)"
        else:
            self.before.append(f"static inline {type} {name}(struct {owner.type} *self, long i) "
                               f"{{ return self->{member}; }}")
            whole = owner.code[:-2] if owner.code.endswith("->") else f"&{owner.code[:-1]}"
            inside, subject, code = {"self->"}, "self", f"{name}({whole}, i)"
        return code, replace(owner, names=owner.names | inside, subjects=owner.subjects | {subject})

    def reach(self, owner, access, type):
        """Gives the code of a member, and its owner with any names that it gains on the way."""
        if type and not owner.code.endswith("].") and \
                self.pick(*["plain"] * 7, "accessor") == "accessor":
            return self.accessor(owner, access, type)
        return owner.member(access)[0], owner

    def follow(self, owner, is_bad):
        link = self.chance.choice(self.types.links)
        self.fault.traits.append(link.access)
        self.fault.is_ambiguous |= link.access.startswith("@either")
        type = self.types.target(owner.type, link)
        is_smart = link.access in ("@unique", "@shared")
        outside = owner.names
        code, owner = self.reach(owner, link.access, not is_smart and f"struct {type} *")
        _, names, place = owner.member(link.access)
        if code.endswith(")"):
            call = re.findall(r"get\d+_\d+", code)[-1] + "(...)"
            names |= {call, *(name + call for name in outside if self.types.is_cxx)}
        if link.array:
            array = self.make(f"struct {type} *", owner.member(link.array)[2], False)
            place = array + link.access.removeprefix(link.array)
        made = self.make(f"struct {type}", place, is_bad)
        return self.dereference(self.hold(Pointer(type, code, names, made)), is_bad)

    def use(self, code, may_write=True):
        kind = self.pick("read", "read", "test", *["write", "write", "update"] * may_write)
        self.body.append({"read": f"sum += {code};", "test": f"if ({code} > 7) keep(j);",
                          "write": f"{code} = flag;", "update": f"{code} += flag;"}[kind])

    def end_in_number(self, owner):
        access = self.pick(*self.types.numbers)
        self.fault.is_ambiguous |= access.startswith(("@either", "@whole"))
        code, owner = self.reach(owner, access, "long")
        self.use(code, may_write=not code.endswith(")"))
        self.blame(owner.subjects, owner.member(access)[1])

    def end_before_the_chain_does(self, owner):
        link = self.pick("@peer", "@owner", "@inner.@link", "@kids[1]")
        code, names, _ = owner.member(link)
        self.use(code + named("->@count", self.types.targets[owner.type, link.split(".")[0]
                                                             .split("[")[0]]))
        self.blame(owner.subjects, names)

    def end_in_one_of_two_branches(self, owner):
        access = self.pick("@count", "@total")
        code, names, _ = owner.member(access)
        other = named(f"spare->{access}", self.spare_type)
        self.body.append(self.chance.choice([f"if (flag) sum += {code}; else sum += {other};",
                                             f"sum += !flag ? {other} : {code};"]))
        self.blame(owner.subjects, names)

    def end_in_element(self, owner):
        member, type = self.chance.choice([("@values", "long"), ("@name", "char")])
        code, names, place = owner.member(member)
        self.make(type, place, True)
        form = self.pick("*{}", "{}[3]", "{}[i]")
        self.use(form.format(code))
        forms = [form, "{}[0]"] if form == "*{}" else [form]
        self.blame(names, {form.format(name) for name in names for form in forms})

    def end_in_list_walk(self, owner):
        code, _, place = owner.member("@next")
        struct = f"struct {owner.type}"
        self.make(struct, self.make(struct, place, False) + named("->@next", owner.type), True)
        next, total = named("node->@next", owner.type), named("node->@total", owner.type)
        self.body.append(f"for ({struct} *node = {code}; j-- > 0; node = {next}) "
                         f"sum += {self.chance.choice([total, f'keep({total})'])};")
        self.note_copy(code)
        self.blame({"node"}, {next, total})  # either load may come first

    def end_in_array_walk(self, owner):
        code, names, place = owner.member("@kids[k]")
        type = self.types.targets[owner.type, "@kids"]
        for k in range(3):
            self.make(f"struct {type}", place.replace("[k]", f"[{k}]"), k == 2)
        count = named("->@count", type)
        self.body.append(f"for (int k = 0; k <= i; k++) sum += keep({code}{count});")
        names |= {name.replace("[k]", "[2]") for name in names}  # once it is unrolled
        self.blame(names, {name + count for name in names})

    def end_in_call(self, owner):
        kind = self.pick("callback", "table of functions", "entry of a table")
        code, names, place = owner.member("@callback" if kind == "callback" else "@ops")
        made = self.make("struct operations", place, kind != "entry of a table")
        step = "" if kind == "callback" else "->close"
        called = {name + step for name in names}
        if kind == "entry of a table":
            self.make("void", made + step, True)
        self.body.append(f"sum += {code}{step}(j);")
        self.blame(names if kind == "table of functions" else called,
                   called | {f"{name}(...)" for name in called})

    def end_in_virtual_call(self, owner):
        code, names, place = owner.member("@shape")
        has_object = self.pick("bad object", "bad object", "bad vtable") == "bad vtable"
        made = self.make("shape", place, not has_object)
        if has_object:
            self.make("void", f"*{made}", True)
        self.body.append(f"sum += {code}->sides(j);")
        self.blame({f"the vtable pointer of {name}" for name in names} if has_object else names,
                   {f"{name}->sides(...)" for name in names})

    def end_in_division(self, owner):
        code, names, _ = owner.member(self.pick("@count", "@total", "@port", "@inner.@depth"))
        if self.pick("plain", "local divisor") != "plain":
            self.body.append(f"long divisor = {code};")
            code, names = "divisor", names | {"divisor"}
        self.body.append(f"sum += keep(j) {self.chance.choice('/%')} {code};")
        self.fault.signal, self.fault.value = SIGFPE, "null"
        self.blame(names, names)

    def end_in_library(self, owner):
        code, names, place = owner.member("@name")
        self.make("char", place, True)
        call = self.pick(*LIBRARY_CALLS)
        self.body.append(f"sum += (long){call.format(code)};")
        elided = re.sub(r"}, .*\)", "}, ...)", call.replace("(buffer", "(..."))
        self.blame(names, {elided.format(name) for name in names})

    def write(self, divisions_fault):
        through_bad_object = [*[self.end_in_number] * 10, self.end_before_the_chain_does,
                              self.end_before_the_chain_does, self.end_in_one_of_two_branches]
        end = self.chance.choice([
            *through_bad_object, self.end_in_element, self.end_in_element, self.end_in_list_walk,
            self.end_in_array_walk, self.end_in_call, self.end_in_call, self.end_in_library,
            self.end_in_library, *[self.end_in_division] * divisions_fault,
            *[self.end_in_virtual_call] * self.types.is_cxx])
        self.fault.traits.append(end.__name__.removeprefix("end_").replace("_", " "))
        links = self.chance.choice([0, 0, 1, 1, 1, 2, 3])
        if self.pick("plain", "plain", "after a call") != "plain":
            self.body.append("sum += keep(sum);")
        is_bad = end in through_bad_object
        owner = self.root(is_bad and links == 0)
        for left in reversed(range(links)):
            owner = self.follow(owner, is_bad and left == 0)
        end(owner)
        if self.pick("plain", "others live on") != "plain":
            self.body.append("sum += keep((long)spare) + i + j;")
        self.fault.source = self.source()
        return self.fault

    def source(self):
        parameters = self.chance.sample(list(self.parameters), len(self.parameters))
        signature = f"({', '.join(parameters)})"
        name, scope, callee = f"fault{self.number}", "", "call"
        if self.receiver:
            type, made = self.receiver
            self.types.methods[type].append(f"long {name}{signature};")
            scope, callee = f"{type}::", f"({made}->*call)"
        arguments = ", ".join(self.parameters[parameter] for parameter in parameters)
        # The number in the body keeps a compiler from folding two faults into one function.
        body = [f"long sum = {self.number + 100};", *self.body, "return sum;"]
        setup = ["long i = 2;", *self.setup,
                 f"long ({scope}*volatile call){signature} = &{scope}{name};",
                 f"{callee}({arguments});"]
        return "\n".join([*filter(None, self.before), f"long {scope}{name}{signature}", "{",
                          *(f"    {line}" for line in body), "}",
                          f"static void run{self.number}(void)", "{",
                          *(f"    {line}" for line in setup), "}"])


def generate(seed, language, count, divisions_fault=True):
    """Gives the source, in "c" or "c++", and its faults. A larger count only adds faults."""
    types = Types(random.Random(f"{seed} {language}"), language == "c++")
    faults = [Writer(number, types, random.Random(f"{seed} {language} {number}"))
              .write(divisions_fault) for number in range(count)]
    runs = ", ".join(f"run{fault.number}" for fault in faults)
    main = (f"static void (*const runs[])(void) = {{{runs}}};\n"
            "int main(int argc, char **argv) { runs[atoi(argv[1])](); }\n")
    return "\n\n".join([types.source(), *(fault.source for fault in faults), main]), faults
