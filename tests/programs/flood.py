"""Prints numbered lines as fast as it can. Every seventh has bytes that are not UTF-8."""

import sys

for number in range(int(sys.argv[1])):
    sys.stdout.buffer.write(b"%d %s\n" % (number, b"\xff\xc3(" if number % 7 == 0 else "é☃".encode()))
