// Kind: order violation
// Flags: -O1
// The worker starts before its settings exist. It has so much to do first that they usually do.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct settings {
    int retries;
};

static struct settings *settings;

static void connect_to_server(void) { usleep(3000); }

static void *upload(void *unused) {
    connect_to_server();
    printf("uploading with %d retries\n", settings->retries); // FAULT
    return unused;
}

static void load_settings(void) {
    struct settings *loaded = malloc(sizeof *loaded);
    loaded->retries = getenv("RETRIES") ? atoi(getenv("RETRIES")) : 3;
    settings = loaded; // FAULT
}

int main(void) {
    pthread_t uploader;
#ifdef CORRECTED
    load_settings();
#endif
    pthread_create(&uploader, NULL, upload, NULL);
#ifndef CORRECTED
    load_settings();
#endif
    pthread_join(uploader, NULL);
}
