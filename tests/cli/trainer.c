/* Logs through `aiotb ingest`. It stops halfway until its standard input ends. */
#include <math.h>
#include <stdio.h>

int main(void) {
    for (int step = 0; step < 100; step++) {
        printf("{\"step\": %d, \"loss\": %.17g, \"grad\": {\"norm\": %g}}\n",
               step, 1.0 / (step + 1), step == 70 ? -NAN : 2.0);
        fflush(stdout);
        if (step == 49) getchar();
    }
    printf("{\"step\": 100, \"lo"); /* as if it had crashed */
    return 0;
}
