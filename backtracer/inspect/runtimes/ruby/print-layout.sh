#!/bin/sh
# Usage: print-layout.sh FILE
# Prints the numbers of a row of layout.c. FILE is a libruby with debug information or, up to 3.2,
# the installed rb_mjit_min_header-VERSION.h.
set -eu
file=$1
case $file in *.h)
    file=$(mktemp)
    trap 'rm -f "$file"' EXIT
    cc -w -g -fno-eliminate-unused-debug-types -c -x c "$1" -o "$file"
esac
values='sizeof(rb_control_frame_t), &((struct rb_iseq_constant_body *)0)->insns_info'
values="$values, &((struct rb_iseq_constant_body *)0)->parent_iseq"
values="$values, &((rb_thread_t *)0)->ec, &((rb_thread_t *)0)->name"
values="$values, tLAST_OP_ID, RUBY_Qnil, RUBY_Qundef"
gdb -batch "$file" -ex "printf \"%d, %d, %d, %d, %d, %d, %d, %#x\\n\", $values"
