#!/bin/sh
# Makes a repository with two revisions of a program that counts primes. Yours takes its place.
set -eu
cd "$(dirname "$0")"
git init --quiet history
cd history

commit() {
    cat > primes.c <<PROGRAM
#include <stdio.h>
int main(void) {
    int count = 0;
    for (int n = 2; n < 20000; n++) {
        int d = 2;
        while ($1 && n % d) d++;
        count += !($1);
    }
    printf("primes=%d\n", count);
}
PROGRAM
    git add primes.c
    git -c user.name=perflab -c user.email=perflab@example.invalid commit --quiet --message "$2"
}
commit "d < n" "Count primes by trial division"
commit "d * d <= n" "Stop at the square root"
