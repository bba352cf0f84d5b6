/* A simulation that lends its particles to a Lua script at each frame, and reloads the script when it
 * changes.
 *
 *     cc simulation.c $(pkg-config --cflags --libs neap-luajit luajit) -lm -o simulation
 *     ./simulation steer.lua [FRAMES]
 *
 * Without FRAMES it runs in real time until it is stopped, so that you can edit the script meanwhile. */
#include <lauxlib.h>
#include <lualib.h>
#include <math.h>
#include <neap.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PARTICLES = 256, FRAMES_A_SECOND = 60, LIFETIME = 120, MEMORY_LIMIT = 64 << 20 };

/* The script sees a row of six floats for each. */
typedef struct particle {
    float position[2], velocity[2], thrust[2];
} particle;

/* On Lua's stack: the table that outlives each version of the script, and the latest version that loaded. */
enum { KEPT = 1, UPDATE };

static bool report(lua_State *L, int status) {
    if (status != 0)
        (void)fprintf(stderr, "%s\n", lua_tostring(L, -1));
    return status == 0;
}

/* A script takes the kept table and returns its function for a frame. If it fails, the one before stays. */
static void reload_if_changed(lua_State *L, const char *path, struct stat *loaded) {
    struct stat now;
    if (stat(path, &now) != 0 || (now.st_mtime == loaded->st_mtime && now.st_size == loaded->st_size))
        return;
    *loaded = now;
    if (report(L, luaL_loadfile(L, path))) {
        lua_pushvalue(L, KEPT);
        if (report(L, lua_pcall(L, 1, 1, 0)))
            lua_replace(L, UPDATE);
    }
    lua_settop(L, UPDATE);
}

/* After the revoke, a script that kept the tensor or a view of it gets an error instead of our memory. */
static bool run_script(lua_State *L, particle *particles) {
    const neap_loan loan = {.data = particles,
                            .dtype = NEAP_FLOAT32,
                            .rank = 2,
                            .shape = (int64_t[]){PARTICLES, sizeof *particles / sizeof(float)}};
    neap_tensor *lent;
    if (neap_lend(neap_lua_context(L), &loan, &lent) != NEAP_OK)
        return false;
    lua_pushvalue(L, UPDATE);
    neap_lua_push(L, lent);
    report(L, lua_pcall(L, 1, 0, 0));
    lua_settop(L, UPDATE);
    const bool revoked = neap_revoke(lent) == NEAP_OK;
    neap_release(lent);
    return revoked;
}

/* Returns the mean distance from the centre. Each particle starts again on the rim when its life is over. */
static double move(particle *particles, long frame) {
    double distance = 0;
    for (int i = 0; i < PARTICLES; i++) {
        particle *p = &particles[i];
        if (frame == 0 || (frame + i) % LIFETIME == 0)
            *p = (particle){.position = {cosf((float)(frame + 7L * i)), sinf((float)(frame + 7L * i))}};
        for (int axis = 0; axis < 2; axis++) {
            p->velocity[axis] = 0.9F * p->velocity[axis] + 0.1F * p->thrust[axis];
            p->position[axis] += 0.05F * p->velocity[axis];
        }
        distance += hypotf(p->position[0], p->position[1]) / PARTICLES;
    }
    return distance;
}

static lua_State *open_lua(void) {
    lua_State *L = luaL_newstate();
    if (!L)
        return NULL;
    luaL_openlibs(L);
    lua_getglobal(L, "package");
    lua_getfield(L, -1, "preload");
    lua_pushcfunction(L, luaopen_neap);
    lua_setfield(L, -2, "neap");
    lua_settop(L, 0);
    neap_lua_withhold(L, NEAP_LUA_ALL);
    neap_set_memory_limit(neap_lua_context(L), NEAP_CPU, MEMORY_LIMIT);
    lua_newtable(L);
    lua_pushnil(L);
    return L;
}

int main(int argc, char **argv) {
    static particle particles[PARTICLES];
    lua_State *L = argc > 1 ? open_lua() : NULL;
    if (!L) {
        (void)fputs("usage: simulation SCRIPT [FRAMES]\n", stderr);
        return 2;
    }
    const long frames = argc > 2 ? strtol(argv[2], NULL, 10) : -1;
    struct stat loaded = {0};
    bool ok = true;
    for (long frame = 0; ok && frame != frames; frame++) {
        const double distance = move(particles, frame);
        reload_if_changed(L, argv[1], &loaded);
        ok = lua_isfunction(L, UPDATE) && run_script(L, particles);
        if (frame % FRAMES_A_SECOND == 0)
            printf("frame %ld: mean distance %.3f\n", frame, distance);
        if (frames < 0)
            usleep(1000000 / FRAMES_A_SECOND);
    }
    if (!ok)
        (void)fprintf(stderr, "%s: %s\n", argv[1],
                      lua_isfunction(L, UPDATE) ? neap_last_error() : "gave no function for a frame");
    lua_close(L);
    return !ok;
}
